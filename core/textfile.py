"""Turns the bytes of a text file into text.

Most files need no guess: see `known_encoding`. For the others, `detect` makes one call of chardet.
If its confidence is below MIN_CONFIDENCE, the reading stops and shows the choices.
"""

import codecs
import io
import itertools
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from soundshard.core import encoding_errors
from soundshard.core.encoding_errors import NO_FLAG, UnknownEncodingError, count_line_ends
from soundshard.core.known_encoding import differs_from_ascii, known_encoding

__all__ = [
    "NO_FLAG",
    "Detection",
    "SharedEncoding",
    "UnknownEncodingError",
    "decode_blocks",
    "decode_text",
    "detect",
    "encoding_of",
]

MIN_CONFIDENCE = 0.15  # chosen with benchmarks/code_pages.py


class Detection(NamedTuple):
    """What chardet says of some bytes."""

    candidates: list[str]  # the likeliest first; empty if the bytes are not text
    is_confident: bool


def detect(data: bytes) -> Detection:
    """Ask chardet. Lines of plain ASCII are left out, since they are alike in every code page."""
    import chardet

    if 0 not in data:  # NUL bytes suggest UTF-16, where no line is plain ASCII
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

    def guess(sample: bytes) -> str:
        candidates, is_confident = detector(sample)
        if not is_confident:
            raise encoding_errors.unknown_encoding(sample, candidates, name, line, encoding)
        if not candidates[0].startswith("utf"):
            shown = candidates[0].replace("cp125", "Windows-125")
            warnings.append(f"{name} is not UTF-8 and was read as {shown}; see --encoding.")
        return candidates[0]

    codec, line = "", 1
    decoder = codecs.getincrementaldecoder("ascii")()
    newlines = io.IncrementalNewlineDecoder(None, translate=True)
    for block, next_block in itertools.pairwise(itertools.chain(blocks, [b"", b""])):
        if not codec and (not block.isascii() or 0 in block or differs_from_ascii(encoding)):
            sample = block + next_block.partition(b"\n")[0]
            codec = known_encoding(sample, encoding) or guess(sample)
            decoder = codecs.getincrementaldecoder(codec)()
        try:
            text = decoder.decode(block, final=not block)
        except UnicodeDecodeError as error:
            line += count_line_ends(error.object[: error.start].decode(codec))
            raise encoding_errors.not_valid(codec, name, line, encoding) from None
        if "\0" in text:
            line += count_line_ends(text.partition("\0")[0])
            raise encoding_errors.not_text(name, line, encoding)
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
                legacy = [text for text in samples if 0 not in text and not known_encoding(text)]
                self._detection = detect(b"\n".join(legacy if data in legacy else [*legacy, data]))
            return self._detection


def encoding_of(data: bytes) -> str:
    """The likeliest encoding, however unsure. Use it to look at a file, never to read its rows."""
    if data.isascii() and 0 not in data:
        return "utf-8"
    return known_encoding(data) or next(iter(detect(data).candidates), "utf-8")
