"""Find and read the vocabulary that a recipe names: a file, a folder or a Hugging Face model."""

import fnmatch
import functools
import json
import posixpath
import re

from soundshard import storage
from soundshard.core.errors import MissingExtraError, SoundshardError, UsageError, printable, quoted
from soundshard.core.textfile import decode_text
from soundshard.core.unicode import nfc
from soundshard.processing.text import characters, subwords

# What is looked for in a folder, in order of preference.
_NAMES = ("tokenizer.json", "*.model", "*vocab*.json", "*vocab*.txt", "tokens.txt")
_HUB = "hf://"
_SUBWORD_FILES = "a tokenizer.json, a sentencepiece .model, or a vocab.json beside its merges.txt"
_JSON_START = re.compile(r'\s*[\[{]\s*"[^\n]*"')
_TOKENIZER_KEY = re.compile(r'"model"\s*:\s*\{')


def read(path: str, *, subwords_only: bool) -> dict[str, bytes]:
    file = _find(_download(path) if path.startswith(_HUB) else path)
    files = _read_file(file)
    if subwords_only and characters.FILE in files:
        raise UsageError(f"{file} holds no subwords. Set text.vocabulary to {_SUBWORD_FILES}.")
    return files


@functools.cache
def _download(url: str) -> str:
    """The folder in Hugging Face's cache with the vocabulary of `hf://NAME[@REVISION]`."""
    try:
        import huggingface_hub.utils
    except ImportError:
        raise MissingExtraError("A vocabulary from Hugging Face", "text") from None
    name, _, revision = url.removeprefix(_HUB).strip("/").partition("@")
    showed_progress = not huggingface_hub.utils.are_progress_bars_disabled()
    huggingface_hub.utils.disable_progress_bars()
    try:
        folder: str = huggingface_hub.snapshot_download(
            name,
            revision=revision or None,
            allow_patterns=[*_NAMES, "*merges*.txt"],
            ignore_patterns="*/*",
        )
    except Exception as error:  # its errors and its HTTP client's share no narrower base
        cause = printable(str(error).strip().partition("\n")[0])
        raise UsageError(
            f"text.vocabulary: cannot fetch {url}: {cause} Name a model as hf://OWNER/NAME, set "
            "HF_TOKEN if it is private, or download its tokenizer and name that file."
        ) from None
    finally:
        if showed_progress:
            huggingface_hub.utils.enable_progress_bars()
    return folder


def _find(path: str) -> str:
    if storage.stat(path):
        folder, name = posixpath.split(path)
        if "merges" in name and name.endswith(".txt"):
            return storage.join(folder, name.replace("merges", "vocab")[:-4] + ".json")
        return path
    names = [posixpath.basename(entry.path) for entry in storage.children(path).files]
    for pattern in _NAMES:
        match fnmatch.filter([name for name in names if not name.startswith(".")], pattern):
            case [name]:
                return storage.join(path, name)
            case [first, second, *_]:
                raise UsageError(
                    f"{path} holds both {quoted(first)} and {quoted(second)}. "
                    "Set text.vocabulary to the file that you mean."
                )
    raise UsageError(
        f"text.vocabulary: {path} is not a file, nor a folder with one of {', '.join(_NAMES)}."
    )


def _read_file(path: str) -> dict[str, bytes]:
    if path.endswith(".model"):
        return {subwords.SENTENCEPIECE: storage.read(path)}
    text = _read_text(path, "Merges need their vocabulary beside them.")
    if not path.lower().endswith(".json") and not _JSON_START.match(text):
        return _as_characters(characters.from_lines(text, path), path)
    if _TOKENIZER_KEY.search(text):
        return {subwords.TOKENIZER: text.encode()}
    ids = characters.from_json(text, path)
    merges = _merges_beside(path)
    if any(symbol.endswith(subwords.WORD_END) for symbol in ids):
        return {
            subwords.BPE_VOCABULARY: json.dumps(ids, ensure_ascii=False).encode(),
            subwords.BPE_MERGES: _read_merges(merges, ids).encode(),
        }
    if storage.stat(merges):
        raise UsageError(
            f"{path} has merges beside it, but no symbol ends in {subwords.WORD_END}, so the pair "
            "is not a CharBPETokenizer's. Set text.vocabulary to its tokenizer.json."
        )
    return _as_characters(ids, path)


def _read_text(path: str, remedy: str) -> str:
    data = storage.read_if_present(path)
    if data is None:
        raise UsageError(f"{path} is missing. {remedy}")
    try:
        return decode_text(data, path)
    except SoundshardError:
        raise UsageError(
            f"{path} is not text. Save it as UTF-8, or if it is sentencepiece's, as a .model."
        ) from None


def _merges_beside(path: str) -> str:
    folder, name = posixpath.split(path)
    stem = posixpath.splitext(name)[0] if "vocab" in name else "vocab"
    return storage.join(folder, stem.replace("vocab", "merges") + ".txt")


def _as_characters(ids: dict[str, int], path: str) -> dict[str, bytes]:
    """Refuse a list of subwords, of which only the single characters would ever be used."""
    pieces = [s for s in ids if len(nfc(s)) > 1 and s[0] not in "<["]
    if len(pieces) > len(ids) / 2:
        raise UsageError(
            f"{path} lists words or subwords, such as {quoted(pieces[-1])}, but not how to split "
            "text into them. Set text.vocabulary to their tokenizer.json or sentencepiece .model."
        )
    return characters.save(ids)


def _read_merges(path: str, ids: dict[str, int]) -> str:
    lines = _read_text(path, "A BPE vocabulary needs its merges beside it.").rstrip().splitlines()
    for number, line in enumerate(lines, 1):
        parts = line.split(" ")
        is_merge = len(parts) == 2 and all(part in ids for part in (*parts, "".join(parts)))
        if not is_merge and not line.startswith("#version"):
            raise UsageError(
                f"{path}:{number}: {quoted(line)} does not join two symbols of the vocabulary "
                "into a third. Are the two files of one tokenizer?"
            )
    return "".join(f"{line}\n" for line in lines)
