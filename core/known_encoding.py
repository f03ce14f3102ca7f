"""The encodings that need no guess: a byte order mark, valid UTF-8, or what --encoding says."""

import codecs

from soundshard.core.errors import UsageError, quoted

_MARKED = ("utf-32-le", "utf-32-be", "utf-8", "utf-16-le", "utf-16-be")  # the longer marks first
_ASCII = bytes(range(128))
_TOO_MANY_FOR_CHANCE = 16  # bytes of a code page that would all have to form valid UTF-8


def known_encoding(data: bytes, requested: str | None = None) -> str:
    """An empty string if only chardet can tell. `requested` is the value of --encoding."""
    for codec in _MARKED:
        if data.startswith("\ufeff".encode(codec)):
            return codec
    if not requested:
        # One line is enough. If the others are not UTF-8, no encoding would read the file rightly.
        is_utf8 = 0 not in data and any(map(_is_utf8_beyond_ascii, data.splitlines()))
        return "utf-8" if is_utf8 else ""
    codec = _codec_name(requested)
    if codec in ("utf-16", "utf-32"):
        return max(f"{codec}-le", f"{codec}-be", key=lambda order: _byte_order_score(data, order))
    return "utf-8" if _is_utf8_despite(codec, data) else codec


def _byte_order_score(data: bytes, codec: str) -> tuple[int, int]:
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
    """Whether the bytes are UTF-8, although --encoding names `codec` for the run's other files.

    A word of a code page can be valid UTF-8 by chance. It then spells letters of another script.
    """
    if 0 in data or not _is_utf8_beyond_ascii(data):
        return False
    if len(data.translate(None, _ASCII)) >= _TOO_MANY_FOR_CHANCE:
        return True
    text = data.decode(errors="ignore")
    return text.encode(codec, "replace").decode(codec) == text


def differs_from_ascii(encoding: str | None) -> bool:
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
