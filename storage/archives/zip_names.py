"""Decode the names of a zip's members.

A zip can mark a name as UTF-8, or carry a UTF-8 copy of it in an extra field. Without either, the
name is in whatever encoding the writer's system used, and the zip does not say which.
"""

import struct
from collections.abc import Sequence

from isal import isal_zlib

from soundshard.core import textfile
from soundshard.core.errors import SoundshardError, UsageError, listed, quoted
from soundshard.storage.archives.listing import NameEncodingError

UNICODE_PATH_FIELD = 0x7075
_UTF8_FLAG = 1 << 11
_UNICODE_PATH = struct.Struct("<BI")  # a version, and the CRC-32 of the plain name; then the name


def certain_name(raw: bytes, flags: int, unicode_path: bytes) -> str | None:
    """The name, unless its encoding is unknown. `unicode_path` is that extra field, or empty."""
    # A program that renames a member may leave the old field behind. Its checksum shows that.
    field_start = _UNICODE_PATH.pack(1, isal_zlib.crc32(raw)) if unicode_path else None
    if field_start and unicode_path.startswith(field_start) and unicode_path != field_start:
        raw = unicode_path.removeprefix(field_start)
    elif not (flags & _UTF8_FLAG or raw.isascii()):
        return None
    try:
        return raw.decode()
    except UnicodeDecodeError:
        return None


def decode_together(raw_names: Sequence[bytes], encoding: str | None) -> list[str]:
    """Decode names of unknown encoding by the rule for text files. `encoding` is --encoding.

    One name is too short to tell a code page by, so all the parts of all names are judged as one
    text. A backslash is not split on here, because it can be the second byte of a character.
    """
    all_parts = (part for name in raw_names for part in name.split(b"/"))
    parts = list(dict.fromkeys(part for part in all_parts if not part.isascii()))
    sample = b"".join(part + b"/" for part in parts)
    try:
        texts = textfile.decode_text(sample, "", encoding).split("/")[:-1]
        decoded = dict(zip(parts, texts, strict=True))
    except UsageError:
        raise
    except (SoundshardError, ValueError):
        raise _unknown_encoding(raw_names[0], sample, encoding) from None
    return [
        "/".join(decoded.get(part) or part.decode() for part in name.split(b"/"))
        for name in raw_names
    ]


def _unknown_encoding(example: bytes, sample: bytes, encoding: str | None) -> NameEncodingError:
    # The code pages that Windows writes most often come first, since chardet is unsure.
    usual = ["cp850", "gbk", "cp932", "cp866", "cp949", "cp950"]
    likeliest = textfile.detect(sample).candidates[:2]
    readings: dict[str, str] = {}
    for codec in [*usual, *likeliest]:
        try:
            readings.setdefault(example.decode(codec), codec)
        except UnicodeDecodeError:
            continue
    choices = [f"{quoted(name)} with {codec}" for name, codec in readings.items()]
    problem = f"valid {encoding}" if encoding else "UTF-8, and it does not say what they are"
    return NameEncodingError(
        f"has file names that are not {problem}. One of them would be read as:\n"
        f"{listed(choices)}\nName the encoding of the system that made it with --encoding NAME"
    )
