"""List a zip from its directory, and read its members.

`zipfile` would not do: it misplaces the members of a multi-disk zip or refuses it, and needs the
whole directory in every process that reads a member.
"""

import stat
import struct
from collections.abc import Iterator, Sequence

from isal import isal_zlib
from isal.igzip_lib import IsalError

from soundshard.storage.archives.listing import (
    DEFLATED,
    STORED,
    CorruptError,
    CutShortError,
    Listing,
    Member,
    UnsupportedError,
)
from soundshard.storage.archives.ranges import Ranges
from soundshard.storage.base import DamagedError

_END = struct.Struct("<4xHH2xHII2x")  # this disk; the directory's disk, entries, size and offset
_LOCATOR = struct.Struct("<4sIQI")  # the disk and offset of the Zip64 end; the number of disks
_END64 = struct.Struct("<4s12xII8xQQQ")
_ENTRY = struct.Struct("<4s4xHH4xIIIHHHH2xII")
_HEADER = struct.Struct("<4s22xHH")
_METHODS = {0: STORED, 8: DEFLATED}
_ENCRYPTED = 1
_LONGEST_TAIL = 2**16 + _END.size + _LOCATOR.size
_STEP_BYTES = 2**20
_LONGEST_LINK = 4096


class MissingDiskError(Exception):
    """The directory counts more disks than there are."""


def list_zip(data: Ranges, disks: Sequence[int], listing: Listing) -> None:
    """`disks` says where in `data` each file of a multi-disk zip starts."""
    try:
        start, size, count = _directory(data, disks)
        listing.count(count)
        with data.part(start, size).open() as directory:
            while fixed := directory.read(_ENTRY.size):
                count -= 1
                magic, flags, method, crc, packed, size, *lengths, disk, mode, offset = (
                    _ENTRY.unpack(fixed)
                )
                if magic != b"PK\1\2":
                    raise CorruptError("its directory is malformed")
                raw_name, extra, _ = map(directory.read, lengths)
                name = _name(raw_name)
                if name.endswith("/"):
                    continue
                if flags & _ENCRYPTED:
                    raise UnsupportedError("is encrypted")
                if method not in _METHODS:
                    raise UnsupportedError(f"is compressed by zip's method {method}")
                size, packed, offset, disk = _widened([size, packed, offset, disk], extra)
                if max(disks[disk] + offset, packed) > data.size:
                    raise CorruptError("its directory points beyond its end")
                member = Member(_METHODS[method], disks[disk] + offset, size, packed, crc)
                if stat.S_ISLNK(mode >> 16) and size <= _LONGEST_LINK:
                    listing.symbolic_link(name, _name(b"".join(contents(data, member))))
                else:
                    listing.add(name, member)
    except (struct.error, IndexError, DamagedError):
        raise CorruptError("its directory is malformed") from None
    if count % 2**16:  # some writers let the count wrap around
        raise CorruptError("its directory is malformed")


def ends_like_zip(data: Ranges) -> bool:
    """The last disk of a multi-disk zip starts anywhere."""
    return b"PK\5\6" in data.read(max(0, data.size - _LONGEST_TAIL), _LONGEST_TAIL)


def packed_bytes(data: Ranges, member: Member) -> Ranges:
    magic, *lengths = _HEADER.unpack(data.read(member.offset, _HEADER.size).ljust(_HEADER.size))
    if magic != b"PK\3\4":
        raise DamagedError("its header is malformed")
    return data.part(member.offset + _HEADER.size + sum(lengths), member.packed_size)


def contents(data: Ranges, member: Member) -> Iterator[bytes]:
    """A member in pieces. If it is damaged, DamagedError comes before the end."""
    packed = packed_bytes(data, member)
    pieces = (packed.read(at, _STEP_BYTES) for at in range(0, packed.size, _STEP_BYTES))
    size = crc = 0
    for piece in _inflated(pieces) if member.method == DEFLATED else pieces:
        size, crc = size + len(piece), isal_zlib.crc32(piece, crc)
        if size > member.size:
            break
        yield piece
    if (size, crc) != (member.size, member.crc):
        raise DamagedError("it fails its checksum")


def _inflated(pieces: Iterator[bytes]) -> Iterator[bytes]:
    inflater = isal_zlib.decompressobj(-15)
    try:
        for piece in pieces:
            while not inflater.eof and (data := inflater.decompress(piece, 8 * _STEP_BYTES)):
                yield data
                piece = inflater.unconsumed_tail
    except IsalError:  # type: ignore[misc]  # its stub has no class
        raise DamagedError("it cannot be inflated") from None


def _directory(data: Ranges, disks: Sequence[int]) -> tuple[int, int, int]:
    """Its start, its size and its number of entries."""
    tail = data.read(max(0, data.size - _LONGEST_TAIL), _LONGEST_TAIL)
    at = tail.rfind(b"PK\5\6", 0, len(tail) - _END.size + 4)
    if at < 0:
        raise CutShortError
    last_disk, disk, count, size, offset = _END.unpack_from(tail, at)
    locator = tail[max(0, at - _LOCATOR.size) : at]
    is_wide = locator.startswith(b"PK\6\7")
    if is_wide:
        _, end_disk, end_offset, total = _LOCATOR.unpack(locator)
        last_disk = max(0, total - 1)
    if last_disk >= len(disks):
        raise MissingDiskError
    if is_wide:
        end = data.read(disks[end_disk] + end_offset, _END64.size)
        magic, _, disk, count, size, offset = _END64.unpack(end)
        if magic != b"PK\6\6":
            raise CorruptError("its directory is malformed")
    start = disks[disk] + offset
    # Otherwise bytes are missing, or this is the end of a zip that lies within a cut one.
    if not 0 <= data.size - len(tail) + at - (start + size) <= (_LONGEST_TAIL if is_wide else 0):
        raise CorruptError("its directory is not where its end says")
    return start, size, count


def _widened(fields: list[int], extra: bytes) -> list[int]:
    """Zip64 moves each field that is full to an extra block."""
    while len(extra) >= 4:
        kind, length = struct.unpack_from("<HH", extra)
        block, extra = extra[4 : 4 + length], extra[4 + length :]
        if kind == 1:
            for index, (full, width) in enumerate([(2**32 - 1, 8)] * 3 + [(2**16 - 1, 4)]):
                if fields[index] == full:
                    fields[index], block = int.from_bytes(block[:width], "little"), block[width:]
    return fields


def _name(raw: bytes) -> str:
    """Many writers use UTF-8 without setting its flag."""
    try:
        return raw.decode().replace("\\", "/")
    except UnicodeDecodeError:
        return raw.decode("cp437").replace("\\", "/")
