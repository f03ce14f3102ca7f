"""Turns the bytes of a text file into text.

A byte order mark decides the encoding. Without one, text that is valid UTF-8 is UTF-8. For any
other text, `--encoding` decides, or else one call of chardet. If chardet is not confident, the
reading stops and shows the choices.
"""

import codecs
import io
import itertools
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from soundshard.core.errors import SoundshardError, UsageError, listed, quoted

MIN_CONFIDENCE = 0.15  # chosen with benchmarks/code_pages.py
NO_FLAG = ""  # in place of an encoding, for a file to which --encoding does not apply

_MARKED = ("utf-32-le", "utf-32-be", "utf-8", "utf-16-le", "utf-16-be")  # the longer marks first
_ASCII = bytes(range(128))
_READINGS_SHOWN = 6
_BYTES_SHOWN_BEFORE = 60  # of a long line, before its first byte that is not ASCII
_TOO_MANY_FOR_CHANCE = 16  # bytes of a code page that would all have to form valid UTF-8


class UnknownEncodingError(SoundshardError):
    """A text is not UTF-8, and chardet is not confident of its encoding."""


class Detection(NamedTuple):
    """What chardet says of some bytes."""

    candidates: list[str]  # the likeliest first; empty if the bytes are not text
    is_confident: bool


def detect(data: bytes) -> Detection:
    import chardet

    if 0 not in data:  # in UTF-16, every line is evidence
        data = b"".join(line + b"\n" for line in data.splitlines() if not line.isascii())
    ranking = chardet.detect_all(
        data,
        ignore_threshold=True,
        prefer_superset=True,
        compat_names=False,
        no_match_encoding=None,
        empty_input_encoding=None,
    )
    candidates = [result["encoding"] for result in ranking if result["encoding"]]
    return Detection(candidates, bool(candidates) and ranking[0]["confidence"] >= MIN_CONFIDENCE)


def decode_text(data: bytes, name: str, encoding: str | None = NO_FLAG) -> str:
    """The text of the file called `name`, with every line ending as a line feed.

    `encoding` is the value of --encoding, or None if the user could have given it and did not.
    """
    return "".join(decode_blocks([data], name, encoding, []))


def decode_blocks(
    blocks: Iterable[bytes],
    name: str,
    encoding: str | None,
    warnings: list[str],
    *,
    detector: Callable[[bytes], Detection] = detect,
) -> Iterator[str]:
    """Like `decode_text`, piece by piece. The first block that is not ASCII decides the encoding.

    An encoding that chardet chose is named in `warnings`.
    """
    codec, line = "", 1
    decoder = codecs.getincrementaldecoder("ascii")()
    newlines = io.IncrementalNewlineDecoder(None, translate=True)
    for block, next_block in itertools.pairwise(itertools.chain(blocks, [b"", b""])):
        if not codec and (not block.isascii() or 0 in block or _is_not_like_ascii(encoding)):
            sample = block + next_block.partition(b"\n")[0]
            codec = _certain_encoding(sample, encoding)
            if not codec:
                detection = detector(sample)
                if not detection.is_confident:
                    raise _unknown_encoding(sample, detection, name, line, encoding)
                codec = detection.candidates[0]
                if not codec.startswith("utf"):
                    shown = codec.replace("cp125", "Windows-125")
                    warnings.append(f"{name} is not UTF-8 and was read as {shown}; see --encoding.")
            decoder = codecs.getincrementaldecoder(codec)()
        try:
            text = decoder.decode(block, final=not block)
        except UnicodeDecodeError as error:
            line += _count_line_ends(error.object[: error.start].decode(codec))
            raise _not_valid(codec, name, line, encoding) from None
        if "\0" in text:
            line += _count_line_ends(text.partition("\0")[0])
            raise _not_text(name, line, encoding)
        text = newlines.decode(text.lstrip("\ufeff") if line == 1 else text, final=not block)
        line += text.count("\n")
        yield text


class SharedEncoding:
    """Decodes many short files of one origin, such as the transcripts of a corpus.

    One such file is too short to tell a code page by, so those that are not UTF-8 are judged
    together. `read_samples` gives the bytes of a few hundred of the files. It is called once, when
    the first file that is not UTF-8 is met. Several threads may decode at the same time.
    """

    def __init__(
        self, read_samples: Callable[[], Iterable[bytes]], encoding: str | None, warnings: list[str]
    ) -> None:
        self._read_samples = read_samples
        self._encoding = encoding
        self._warnings = warnings
        self._detection: Detection | None = None
        self._has_warned = False
        self._lock = threading.Lock()

    def decode(self, data: bytes, name: str) -> str:
        """Raises UnknownEncodingError, which concerns all the files, or an error of this file."""
        warnings: list[str] = []
        text = "".join(decode_blocks([data], name, self._encoding, warnings, detector=self._detect))
        if warnings:
            with self._lock:
                if not self._has_warned:
                    self._warnings.append(f"Text such as {warnings[0]}")
                self._has_warned = True
        return text

    def _detect(self, data: bytes) -> Detection:
        if 0 in data:  # UTF-16, or no text at all
            return detect(data)
        with self._lock:
            if self._detection is None:
                samples = self._read_samples()
                legacy = [text for text in samples if 0 not in text and not _certain_encoding(text)]
                self._detection = detect(b"\n".join(legacy if data in legacy else [*legacy, data]))
            return self._detection


def encoding_of(data: bytes) -> str:
    """The likeliest encoding, however unsure. Use it to look at a file, never to read its rows."""
    if data.isascii() and 0 not in data:
        return "utf-8"
    return _certain_encoding(data) or next(iter(detect(data).candidates), "utf-8")


def _certain_encoding(data: bytes, requested: str | None = None) -> str:
    """The encoding if chardet is not needed to tell it, or else an empty string."""
    for codec in _MARKED:
        if data.startswith("\ufeff".encode(codec)):
            return codec
    if not requested:
        # One line is enough. If the others are not UTF-8, no encoding would read the file rightly.
        is_utf8 = 0 not in data and any(map(_is_utf8_beyond_ascii, data.splitlines()))
        return "utf-8" if is_utf8 else ""
    codec = _codec_name(requested)
    if codec in ("utf-16", "utf-32"):
        return max(f"{codec}-le", f"{codec}-be", key=lambda order: _legibility(data, order))
    return "utf-8" if _is_utf8_despite(codec, data) else codec


def _legibility(data: bytes, codec: str) -> tuple[int, int]:
    """The right byte order gives more line feeds or, within one line, more ASCII characters."""
    text = data.decode(codec, "ignore")
    return text.count("\n"), len(text.encode("ascii", "ignore"))


def _is_utf8_beyond_ascii(data: bytes) -> bool:
    """Whether the bytes are UTF-8, and not merely ASCII. They may end within a character."""
    try:
        return not codecs.utf_8_decode(data)[0].isascii()
    except UnicodeDecodeError:
        return False


def _is_utf8_despite(codec: str, data: bytes) -> bool:
    """--encoding applies to every file of a run, and must not garble those that are UTF-8.

    A word of a code page can be valid UTF-8 by chance. It then spells letters of another script.
    """
    if 0 in data or not _is_utf8_beyond_ascii(data):
        return False
    if len(data.translate(None, _ASCII)) >= _TOO_MANY_FOR_CHANCE:
        return True
    text = data.decode(errors="ignore")
    return text.encode(codec, "replace").decode(codec) == text


def _is_not_like_ascii(encoding: str | None) -> bool:
    """Whether ASCII bytes may mean something else in it, as they do in UTF-16 and ISO-2022-JP."""
    if not encoding:
        return False
    probe = _ASCII + b"\x1b$B0!"  # with an escape sequence of ISO-2022
    return probe.decode(_codec_name(encoding), "replace") != probe.decode()


def _codec_name(encoding: str) -> str:
    try:
        b"a".decode(encoding, "ignore")  # refuses codecs such as hex too
        return codecs.lookup(encoding).name
    except (LookupError, ValueError):
        raise UsageError(
            f"--encoding {quoted(encoding)} is not a known encoding. "
            "Examples: utf-8, utf-16, cp1251, shift_jis, mac_roman."
        ) from None


def _unknown_encoding(
    sample: bytes, detection: Detection, name: str, first_line: int, encoding: str | None
) -> SoundshardError:
    """Shows the first line that is not ASCII, as each of the likeliest encodings would read it."""
    if 0 in sample:
        before = sample.partition(b"\0")[0].decode("latin-1")
        return _not_text(name, first_line + _count_line_ends(before), encoding)
    lines = enumerate(sample.splitlines(), first_line)
    number, line = next((number, line) for number, line in lines if not line.isascii())
    ascii_bytes = len(line) - len(line.lstrip(_ASCII))
    line = line[max(0, ascii_bytes - _BYTES_SHOWN_BEFORE) :][:1000]
    problem = f"{name}:{number}: the text is not UTF-8, and its encoding cannot be told for sure."

    # Two encodings may agree on this line and differ on others, so the whole sample is compared.
    readings: dict[str, str] = {}
    for codec in detection.candidates:
        if len(readings) < _READINGS_SHOWN:
            readings.setdefault(sample.decode(codec, "replace"), codec)
    if not readings or encoding == NO_FLAG:
        shown = quoted(line.decode(next(iter(readings.values()), "ascii"), "replace"))
        return UnknownEncodingError(f"{problem} It would be read as {shown}. {_remedy(encoding)}")
    choices = [f"{quoted(line.decode(c, 'replace'))} with {c}" for c in readings.values()]
    return UnknownEncodingError(
        f"{problem} The line would be read as:\n{listed(choices)}\n"
        "Name the encoding that the file was saved in with --encoding NAME, or save it as UTF-8."
    )


def _not_valid(codec: str, name: str, line: int, encoding: str | None) -> SoundshardError:
    remedy = _remedy(encoding)
    if codec == "utf-8" and encoding is None:  # --encoding would garble the lines that are UTF-8
        remedy = (
            "Other lines are, so the file is damaged or was joined from several. Mend the line. "
            "Only if none of the file is UTF-8, name its encoding with --encoding."
        )
    return SoundshardError(f"{name}:{line}: the text is not valid {codec}. {remedy}")


def _not_text(name: str, line: int, encoding: str | None) -> SoundshardError:
    cause = "a NUL byte shows damage, or that it is no text"
    return SoundshardError(f"{name}:{line}: {cause}. {_remedy(encoding)}")


def _remedy(encoding: str | None) -> str:
    if encoding == NO_FLAG:
        return "Save it as UTF-8."
    return "Save it as UTF-8, or name its encoding with --encoding."


def _count_line_ends(text: str) -> int:
    return text.count("\n") + text.count("\r") - text.count("\r\n")
