"""Turn a row's labels into ids, and its transcript into normalised text and token ids."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from soundshard.configs.recipe import Recipe
from soundshard.core.drops import filter_out, reject
from soundshard.core.errors import closest, quoted
from soundshard.dataset.records.layouts import LAYOUTS
from soundshard.processing.text import Tokens, is_mostly_unknown, tokenizer


class Transcript(NamedTuple):
    """What a record stores of a row's text. `unknown` has the characters that were lost."""

    text: str | None = None
    tokens: tuple[int, ...] | list[int] | None = None
    unknown: str = ""


def stores_text(recipe: Recipe) -> bool:
    return LAYOUTS[recipe.output.layout].stores_text and recipe.text.kind != "none"


def stores_tokens(recipe: Recipe) -> bool:
    return stores_text(recipe) and recipe.text.kind != "plain"


class Targets:
    """Converts labels and transcripts, and raises DropError for those the recipe cannot use."""

    def __init__(
        self, recipe: Recipe, label_map: Mapping[str, int], vocabulary: Mapping[str, bytes]
    ) -> None:
        self._layout = LAYOUTS[recipe.output.layout]
        self._label_map = label_map
        needs = self._layout.needs
        self._needs_label = "labels" in needs or ("labels_if_any" in needs and bool(label_map))
        self._tokenize = tokenizer(recipe.text, vocabulary) if stores_text(recipe) else None
        self._needs_text = stores_tokens(recipe)
        self._text_settings = recipe.text
        where = recipe.where()
        filters_unknown = where is not None and "unknown" in where.names
        # A recipe that says what becomes of unknown characters has accepted them.
        self._accepts_unknown = recipe.text.unknown != "auto" or filters_unknown
        self._max_tokens = recipe.filter.max_tokens
        self._unknown_labels: dict[str, str] = {}
        self.classes = max(label_map.values(), default=-1) + 1

    def label_ids(self, names: Sequence[str]) -> tuple[int, ...]:
        if not self._layout.stores_labels:
            return ()
        if not names and self._needs_label:
            raise filter_out("no_label", "The row has no label, and this recipe needs one.")
        try:
            return tuple([self._label_map[name] for name in names])
        except KeyError as error:
            raise reject("unknown_label", self._explain_unknown(error.args[0])) from None

    def transcript(self, text: str | None, tokens: tuple[int, ...] | None) -> Transcript:
        """`tokens` are those that came with precomputed features, if any did."""
        if self._tokenize is None:
            return Transcript()
        tokenized = None
        if tokens is not None:
            transcript = Transcript(None, tokens)
        elif text is not None:
            tokenized = self._tokenize(text)
            transcript = Transcript(*tokenized)
        else:
            transcript = Transcript()
        if self._needs_text and not _is_usable(transcript):
            cause = "has no text" if not text else f"has no usable text in {quoted(text)}"
            raise filter_out("no_text", f"The row {cause}, and this recipe needs a transcript.")
        if self._max_tokens is not None and len(transcript.tokens or ()) > self._max_tokens:
            raise filter_out(
                "too_many_tokens",
                f"{len(transcript.tokens or ()):,} tokens; "
                f"filter.max_tokens is {self._max_tokens:,}.",
            )
        if text and tokenized and tokenized.unknown:
            self._check_vocabulary_fits(text, tokenized)
        return transcript

    def _check_vocabulary_fits(self, text: str, tokenized: Tokens) -> None:
        if self._accepts_unknown or not is_mostly_unknown(self._text_settings, text, tokenized):
            return
        raise reject(
            "unknown_text",
            f"Most of {quoted(tokenized.text)} is outside the vocabulary, so its ids would not "
            "spell it. If the case differs, add the rule upper or lower to text.normalize. "
            "Otherwise name another text.vocabulary, or leave out all rows that lose a character "
            "with --set 'filter.where=unknown == None'.",
        )

    def _explain_unknown(self, name: str) -> str:
        # Looking for the closest label is slow, and a wrong map fails every row.
        if name not in self._unknown_labels:
            hint = closest(name, self._label_map) if len(self._unknown_labels) < 100 else ""
            self._unknown_labels[name] = (
                f"label {quoted(name)} is not in the label map ({len(self._label_map):,} labels)."
                + (hint or " Name a map that has it with --labels-map.")
            )
        return self._unknown_labels[name]


def _is_usable(transcript: Transcript) -> bool:
    """Rules that delete every word still leave the spaces, and those are no transcript."""
    has_words = transcript.text is None or bool(transcript.text.strip())
    return bool(transcript.tokens) and has_words
