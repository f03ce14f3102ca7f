"""Transcripts: normalising them and turning them into ids. docs/text.md has the rules."""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from soundshard.configs.text import Text, each_symbol
from soundshard.core.errors import UsageError
from soundshard.processing.text import characters, subwords, vocabulary
from soundshard.processing.text.encoder import Encoder
from soundshard.processing.text.rules import Rules

__all__ = [
    "Tokens",
    "extends",
    "is_mostly_unknown",
    "names_subwords",
    "normalizer",
    "tokenizer",
    "vocabulary_files",
]


class Tokens(NamedTuple):
    """A transcript after normalising and tokenizing."""

    text: str  # normalised
    ids: list[int] | None  # None unless the recipe asks for characters or subwords
    unknown: str  # each character that was lost or became the unknown id, with repeats


def normalizer(settings: Text) -> Callable[[str], str]:
    """A function from a raw transcript to the text that is stored."""
    rules = Rules(settings)
    return lambda text: rules.apply(text)[0]


def vocabulary_files(
    settings: Text, texts: Iterable[str], published: Mapping[str, bytes] | None
) -> dict[str, bytes]:
    """The vocabulary's files by name, to save with the dataset and to pass to `tokenizer`.

    `texts`, the raw transcripts, are read only if the recipe supplies no vocabulary. The one
    that is then derived keeps every id in `published`, the previous dataset's files.
    """
    if not settings.has_tokens:
        return {}
    if settings.vocabulary is not None:
        files = vocabulary.read(settings.vocabulary, subwords_only=settings.kind == "subwords")
    elif settings.kind == "subwords":
        if any(texts):
            raise UsageError("Subwords need a tokenizer's file or folder: set text.vocabulary.")
        return {}  # the rows bring their own ids, or have none
    elif settings.symbols is not None:
        files = characters.save(characters.from_list(settings.symbols, "text.symbols"))
    else:
        known = characters.load(published) if published and characters.FILE in published else {}
        files = characters.save(
            characters.derive(settings, map(normalizer(settings), texts), known)
        )
    tokenizer(settings, files)  # finds a missing symbol now, and not in a worker
    return files


def names_subwords(settings: Text) -> bool:
    """Whether the recipe's vocabulary is one of subwords, which `kind` need not say."""
    if not settings.has_tokens or settings.vocabulary is None:
        return settings.kind == "subwords"
    return characters.FILE not in vocabulary.read(settings.vocabulary, subwords_only=False)


def keeps_ids_of(files: Mapping[str, bytes], earlier: Mapping[str, bytes]) -> bool:
    """Whether every id of an earlier vocabulary means the same in this one."""
    if characters.FILE in files and characters.FILE in earlier:
        return characters.load(earlier).items() <= characters.load(files).items()
    return files == earlier


def tokenizer(settings: Text, files: Mapping[str, bytes]) -> Callable[[str], Tokens]:
    """A function of a raw transcript. `files` are those that `vocabulary_files` gave."""
    normalize = Rules(settings).apply

    def plain(raw: str) -> Tokens:
        text, deleted = normalize(raw)
        return Tokens(text, None, deleted)

    if not settings.has_tokens or not files:
        return plain
    encoder = _encoder(settings, files)
    start = [encoder.require("start", symbol) for symbol in each_symbol(settings.start)]
    end = [encoder.require("end", symbol) for symbol in each_symbol(settings.end)]

    def tokenize(raw: str) -> Tokens:
        text, deleted = normalize(raw)
        ids, unknown = encoder.encode(text)
        return Tokens(text, [*start, *ids, *end] if start or end else ids, deleted + unknown)

    return tokenize


def is_mostly_unknown(settings: Text, raw: str, tokens: Tokens) -> bool:
    """Whether the vocabulary lacks over three quarters of a transcript's letters and digits."""
    most = 0.75 * sum(map(str.isalnum, tokens.text))
    if len(tokens.unknown) <= most:
        return False
    # `unknown` starts with what the recipe's rules deleted on purpose, which does not count here.
    _, deleted = Rules(settings).apply(raw)
    return sum(map(str.isalnum, tokens.unknown.removeprefix(deleted))) > most


def _encoder(settings: Text, files: Mapping[str, bytes]) -> Encoder:
    if characters.FILE in files:
        return characters.Characters(settings, characters.load(files))
    return subwords.load(settings, files)
