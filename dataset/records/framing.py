"""The TFRecord container: length, checksum of the length, data, checksum of the data."""

import struct
from collections.abc import Iterator
from typing import NamedTuple, Protocol

import google_crc32c

from soundshard.core.errors import SoundshardError

_LENGTH = struct.Struct("<Q")
_HEADER = struct.Struct("<QI")
_CRC = struct.Struct("<I")
HEADER_BYTES = _HEADER.size
OVERHEAD = _HEADER.size + _CRC.size

# A record is read in pieces, so that a damaged length cannot allocate a huge buffer.
_LARGEST_READ = 2**24


class Readable(Protocol):
    """A stream of bytes, such as a file or a decompressor."""

    def read(self, size: int, /) -> bytes: ...


class DamagedRecordError(SoundshardError):
    """A bad record. The message lacks the file's name: "record 3 at byte 96 is cut short"."""


class DamagedStreamError(SoundshardError):
    """The bytes around the records cannot be decompressed."""


class Frame(NamedTuple):
    """One serialised record of a TFRecord file, with its position and checksum."""

    offset: int  # of the header, in the uncompressed stream
    data: bytes
    crc: int


def checksum(data: bytes) -> int:
    """CRC-32C, masked as the format requires."""
    crc: int = google_crc32c.value(data)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def frame(data: bytes, crc: int) -> tuple[bytes, bytes, bytes]:
    """The three pieces to write for a record whose checksum is `crc`."""
    return _HEADER.pack(len(data), checksum(_LENGTH.pack(len(data)))), data, _CRC.pack(crc)


def is_header(head: bytes) -> bool:
    """Whether a file that starts with these bytes is an uncompressed TFRecord file."""
    return len(head) >= HEADER_BYTES and _HEADER.unpack_from(head)[1] == checksum(head[:8])


def read_frames(file: Readable) -> Iterator[Frame]:
    """Every record of a stream, with both its checksums checked."""
    offset = number = 0

    def damaged(fault: str) -> DamagedRecordError:
        return DamagedRecordError(f"record {number:,} at byte {offset:,} {fault}")

    try:
        while header := _read(file, HEADER_BYTES):
            if len(header) < HEADER_BYTES:
                raise damaged("is cut short")
            if not is_header(header):
                raise damaged("has a damaged length")
            length = _HEADER.unpack(header)[0]
            data, footer = _read(file, length), _read(file, _CRC.size)
            if len(footer) < _CRC.size:
                raise damaged("is cut short")
            crc = checksum(data)
            if crc != _CRC.unpack(footer)[0]:
                raise damaged("fails its checksum")
            yield Frame(offset, data, crc)
            offset += length + OVERHEAD
            number += 1
    except DamagedStreamError as error:
        raise damaged(f"cannot be decompressed ({error})") from None


def _read(file: Readable, size: int) -> bytes:
    """`size` bytes, or fewer only at the end of the stream."""
    pieces = []
    while size and (piece := file.read(min(size, _LARGEST_READ))):
        pieces.append(piece)
        size -= len(piece)
    return b"".join(pieces)
