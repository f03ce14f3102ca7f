"""Text files as editors and spreadsheets save them."""

import codecs
import io
import re

from soundshard.configs.errors import SoundshardError, UsageError, quoted

_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),  # begins like UTF-16's, so it comes first
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)
_SAMPLE_BYTES = 4096
_REMEDY = "Save it as UTF-8, or name its encoding with --encoding."

# Almost any bytes decode as Windows-1252, so it is only assumed of what could be Western text.
_NOT_WESTERN = re.compile(
    rb"[\x81\x8d\x8f\x90\x9d]"  # unassigned
    rb"|[\xc2\xc3][\x80-\xbf]|\xe2\x80"  # UTF-8's accents and punctuation
    rb"|[\xc0-\xff]{5}|(?:[\xb0-\xff][\xa1-\xff]){3}|(?:[\x82\x83].){3}"  # other scripts
    rb"|(?<=[a-z])[\x82\x83\x87\x88\x8a\x8e\x9f]"  # accents of Mac Roman and DOS
)


def decode_text(data: bytes, name: str, encoding: str | None = None) -> str:
    """The text of the file called `name`, with every line ending as a line feed."""
    return TextDecoder(name, encoding).decode(data, final=True)


class TextDecoder:
    """Decodes a file block by block.

    A byte order mark decides the encoding, or else `encoding`, or else the zeros of UTF-16.
    Failing those, the first bytes beyond ASCII choose between UTF-8 and Windows-1252.
    """

    def __init__(self, name: str, encoding: str | None = None) -> None:
        self.assumed_windows_1252 = False
        self._name = name
        self._requested = _codec_name(encoding) if encoding else None
        self._codec = "utf-8"
        self._is_settled = False
        self._decoder: codecs.IncrementalDecoder | None = None
        self._newlines = io.IncrementalNewlineDecoder(None, translate=True)
        self._line = 1

    def decode(self, data: bytes, final: bool = False) -> str:
        is_first = self._decoder is None
        if self._decoder is None:
            evident = evident_encoding(data, self._requested)
            self._codec, self._is_settled = evident or "utf-8", evident is not None
            self._decoder = codecs.getincrementaldecoder(self._codec)()
        text = self._newlines.decode(self._characters(self._decoder, data, final), final)
        if "\0" in text:
            cause = "there is a NUL byte, so the file is damaged or is not text"
            raise self._refusal(text.count("\n", 0, text.index("\0")), cause)
        self._line += text.count("\n")
        return text.lstrip("\ufeff") if is_first else text

    def _characters(self, decoder: codecs.IncrementalDecoder, data: bytes, final: bool) -> str:
        if self.assumed_windows_1252:
            return self._western(data)
        try:
            text = decoder.decode(data, final)
        except UnicodeDecodeError as error:
            if self._is_settled:
                before = error.object[: error.start].decode(self._codec, "replace")
                cause = f"the text is not valid {self._codec.upper()}"
                raise self._refusal(_line_ends(before), cause) from None
            self.assumed_windows_1252 = True
            return self._western(error.object, not_utf8_at=error.start)
        self._is_settled = self._is_settled or not text.isascii()
        return text

    def _western(self, data: bytes, not_utf8_at: int | None = None) -> str:
        if not data.isascii() and (odd := _NOT_WESTERN.search(data)):
            before = data[: odd.start() if not_utf8_at is None else not_utf8_at].decode("latin-1")
            raise self._refusal(_line_ends(before), "the text is neither UTF-8 nor Windows-1252")
        return data.decode("cp1252")

    def _refusal(self, lines_on: int, cause: str) -> SoundshardError:
        return SoundshardError(f"{self._name}:{self._line + lines_on}: {cause}. {_REMEDY}")


def _line_ends(text: str) -> int:
    return text.count("\n") + text.count("\r") - text.count("\r\n")


def _codec_name(encoding: str) -> str:
    try:
        b"a".decode(encoding, "ignore")  # refuses codecs that are not for text, such as hex
        return codecs.lookup(encoding).name
    except (LookupError, ValueError):
        raise UsageError(
            f"--encoding {quoted(encoding)} is not a known encoding. "
            "Examples: utf-8, utf-16, cp1251, shift_jis, mac_roman."
        ) from None


def evident_encoding(start: bytes, requested: str | None) -> str | None:
    """The codec that the start of a file calls for, unless it could be UTF-8 or Windows-1252."""
    for mark, codec in _BYTE_ORDER_MARKS:
        if start.startswith(mark):
            return codec
    sample = start[:_SAMPLE_BYTES]
    if requested in ("utf-16", "utf-32"):
        return f"{requested}-{_byte_order(sample)}"
    if requested:
        return requested
    if sample.count(0) > max(1, len(sample) // 100):  # even Chinese has ASCII line ends
        return f"utf-16-{_byte_order(sample)}"
    return None


def _byte_order(sample: bytes) -> str:
    def plausibility(order: str) -> tuple[int, int]:
        text = sample.decode(f"utf-16-{order}", "ignore")
        return sum(map(text.count, "\r\n\t ,")), sum(map(str.isascii, text))

    return max(("le", "be"), key=plausibility)
