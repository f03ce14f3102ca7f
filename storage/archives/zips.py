"""List a zip from its directory, and read its members.

`zipfile` would not do: it misplaces the members of a multi-disk zip or refuses it, and needs the
whole directory in every process that reads a member.
"""

import stat
import struct
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from isal import isal_zlib
from isal.igzip_lib import IsalError

from soundshard.storage.archives import zip_names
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
_ZIP64_FIELD = 1
# For the size, packed size, offset and disk: the value that means "see Zip64", and the width there.
_ZIP64_VALUES = [(2**32 - 1, 8), (2**32 - 1, 8), (2**32 - 1, 8), (2**16 - 1, 4)]
_LONGEST_TAIL = 2**16 + _END.size + _LOCATOR.size
_STEP_BYTES = 2**20
_LONGEST_LINK = 4096


class MissingDiskError(Exception):
    """The directory counts more disks than there are."""


class _Entry(NamedTuple):
    """What the directory says of one member."""

    raw_name: bytes
    name: str | None  # None if the zip does not tell its encoding
    flags: int
    method: int
    is_link: bool
    offset: int
    size: int
    packed_size: int
    crc: int


def list_zip(data: Ranges, disks: Sequence[int], listing: Listing, encoding: str | None) -> None:
    """`disks` says where in `data` each file of a multi-disk zip starts."""
    undecoded = []
    try:
        for entry in _entries(data, disks, listing):
            if entry.name is None:
                undecoded.append(entry)
            else:
                _add(entry, entry.name, data, listing, encoding)
        if undecoded:
            names = zip_names.decode_together([entry.raw_name for entry in undecoded], encoding)
            for entry, name in zip(undecoded, names, strict=True):
                _add(entry, name, data, listing, encoding)
    except (struct.error, IndexError, DamagedError):
        raise CorruptError("its directory is malformed") from None


def _entries(data: Ranges, disks: Sequence[int], listing: Listing) -> Iterator[_Entry]:
    start, directory_size, count = _directory(data, disks)
    listing.count(count)
    with data.part(start, directory_size).open() as directory:
        while fixed := directory.read(_ENTRY.size):
            count -= 1
            magic, flags, method, crc, packed, size, *lengths, disk, mode, offset = _ENTRY.unpack(
                fixed
            )
            if magic != b"PK\1\2":
                raise CorruptError("its directory is malformed")
            raw_name, extra, _comment = map(directory.read, lengths)
            fields = _extra_fields(extra)
            if zip64 := fields.get(_ZIP64_FIELD):
                size, packed, offset, disk = _from_zip64([size, packed, offset, disk], zip64)
            unicode_path = fields.get(zip_names.UNICODE_PATH_FIELD, b"")
            name = zip_names.certain_name(raw_name, flags, unicode_path)
            is_link = stat.S_ISLNK(mode >> 16)
            offset += disks[disk]
            yield _Entry(raw_name, name, flags, method, is_link, offset, size, packed, crc)
    if count % 2**16:  # some writers let the count wrap around
        raise CorruptError("its directory is malformed")


def _add(entry: _Entry, name: str, data: Ranges, listing: Listing, encoding: str | None) -> None:
    name = name.replace("\\", "/")
    if name.endswith("/"):
        return
    if entry.flags & _ENCRYPTED:
        raise UnsupportedError("is encrypted")
    if entry.method not in _METHODS:
        raise UnsupportedError(f"is compressed by zip's method {entry.method}")
    if max(entry.offset, entry.packed_size) > data.size:
        raise CorruptError("its directory points beyond its end")
    member = Member(_METHODS[entry.method], entry.offset, entry.size, entry.packed_size, entry.crc)
    if entry.is_link and entry.size <= _LONGEST_LINK:
        (target,) = zip_names.decode_together([b"".join(contents(data, member))], encoding)
        listing.symbolic_link(name, target.replace("\\", "/"))
    else:
        listing.add(name, member)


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
    """The start, the size and the number of entries of the central directory."""
    tail = data.read(max(0, data.size - _LONGEST_TAIL), _LONGEST_TAIL)
    at = tail.rfind(b"PK\5\6", 0, len(tail) - _END.size + 4)
    if at < 0:
        raise CutShortError
    last_disk, disk, count, size, offset = _END.unpack_from(tail, at)
    locator = tail[max(0, at - _LOCATOR.size) : at]
    is_zip64 = locator.startswith(b"PK\6\7")
    if is_zip64:
        _, end_disk, end_offset, total = _LOCATOR.unpack(locator)
        last_disk = max(0, total - 1)
    if last_disk >= len(disks):
        raise MissingDiskError
    if is_zip64:
        end = data.read(disks[end_disk] + end_offset, _END64.size)
        magic, _, disk, count, size, offset = _END64.unpack(end)
        if magic != b"PK\6\6":
            raise CorruptError("its directory is malformed")
    start = disks[disk] + offset
    # Only the Zip64 records may lie between the directory and the end record. Any other gap means
    # that bytes are missing, or that this end belongs to a zip inside one that was cut short.
    gap = data.size - len(tail) + at - (start + size)
    if not 0 <= gap <= (_LONGEST_TAIL if is_zip64 else 0):
        raise CorruptError("its directory is not where its end says")
    return start, size, count


def _extra_fields(extra: bytes) -> dict[int, bytes]:
    """An entry's extra fields, by their ids."""
    fields, at = {}, 0
    while at + 4 <= len(extra):
        field_id, length = struct.unpack_from("<HH", extra, at)
        fields[field_id] = extra[at + 4 : at + 4 + length]
        at += 4 + length
    return fields


def _from_zip64(values: list[int], field: bytes) -> list[int]:
    """The Zip64 field holds, in order, those of the values that are too large for the entry."""
    for index, (too_large, width) in enumerate(_ZIP64_VALUES):
        if values[index] == too_large:
            values[index], field = int.from_bytes(field[:width], "little"), field[width:]
    return values
