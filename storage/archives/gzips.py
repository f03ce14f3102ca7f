"""Read a gzip file from the middle.

rapidgzip inflates it once, on several cores, and notes seek points: the start of a deflate block,
and the 32 KiB before it. From then on ISA-L inflates any span between two points by itself, so
that a worker needs neither threads nor all the windows.
"""

import contextlib
import functools
import io
import os
import struct
import tempfile
from collections.abc import Hashable, Iterator
from typing import IO

import msgspec
from isal import isal_zlib
from isal.igzip_lib import IsalError

from soundshard.storage.archives.ranges import BlockCache, Ranges, in_blocks
from soundshard.storage.base import DamagedError

_WINDOW_BYTES = 2**15
_TRAILER_BYTES = 8
_MOST_THREADS = 8
# The index format of indexed_gzip, which rapidgzip exports.
_INDEX = struct.Struct("<7xQQ8xI")
_POINT = struct.Struct("<QQB?")
# A whole deflate block of 35 bits, in stream order: "copy 3 bytes from 32 KiB back".
_FILLER = "010" + "0000001" + "11101" + "1" * 13 + "0000000"
_FILLER_COPIES = 3


class Points(msgspec.Struct, array_like=True):
    """The seek points of a gzip file. Each list has an item for every span, and one for the end."""

    bits: list[int]  # in the gzip file
    offsets: list[int]  # in what it holds
    windows: list[int]  # in the compressed windows


class Scan:
    """The first pass over a gzip file. `points` and `windows` are set when `stream` ends."""

    points: Points
    windows: bytes

    def __init__(self, packed: Ranges) -> None:
        self._packed = packed
        self._failure: BaseException | None = None

    @contextlib.contextmanager
    def stream(self) -> Iterator[IO[bytes]]:
        import rapidgzip

        spacing = 2**20 if self._packed.size < 2**32 else 2**22
        threads = min(_MOST_THREADS, os.cpu_count() or 1)
        source = Ranges(self._packed.size, self._read).open()
        try:
            with (
                rapidgzip.RapidgzipFile(source, threads, chunk_size=spacing) as file,
                tempfile.TemporaryFile() as index,
            ):
                yield file
                file.export_index(index)
                index.seek(0)
                self._take_points(index)
        finally:
            if self._failure:
                raise self._failure
        # rapidgzip does not notice a missing end, so the last span is inflated once more.
        windows = Ranges.of_bytes(self.windows)
        _span(self._packed, self.points, windows, len(self.points.bits) - 2)

    def _read(self, offset: int, length: int) -> bytes:
        """rapidgzip's threads cannot pass on an exception. It is saved, and the file ends here."""
        try:
            return b"" if self._failure else self._packed.read(offset, length)
        except BaseException as failure:
            self._failure = failure
            return b""

    def _take_points(self, index: IO[bytes]) -> None:
        _, size, count = _INDEX.unpack(index.read(_INDEX.size))
        points, windows = Points([], [], []), io.BytesIO()
        for byte, offset, bits, has_window in _POINT.iter_unpack(index.read(count * _POINT.size)):
            window = index.read(_WINDOW_BYTES * has_window)
            if offset < size:
                points.bits.append(8 * byte - bits)
                points.offsets.append(offset)
                points.windows.append(windows.tell())
                windows.write(window and isal_zlib.compress(window))
        points.bits.append(8 * self._packed.size)
        points.offsets.append(size)
        points.windows.append(windows.tell())
        self.points, self.windows = points, windows.getvalue()


def inflated(
    cache: BlockCache, key: Hashable, packed: Ranges, points: Points, windows: Ranges
) -> Ranges:
    """What the gzip file holds. Only the spans that are read get inflated."""
    load = functools.partial(_span, packed, points, windows)
    return in_blocks(cache, key, points.offsets, load)


def _span(packed: Ranges, points: Points, windows: Ranges, index: int) -> bytes:
    """Inflate what lies between one seek point and the next."""
    start, bit = divmod(points.bits[index], 8)
    data = packed.read(start, points.bits[index + 1] // 8 + 16 - start)
    size = points.offsets[index + 1] - points.offsets[index]
    is_last = index + 2 == len(points.bits)
    wanted = size + 1 if is_last else size  # asking for more makes the inflater reach the trailer
    saved = windows.read(points.windows[index], points.windows[index + 1] - points.windows[index])
    try:
        window = isal_zlib.decompress(saved) if saved else bytes(_WINDOW_BYTES)
        data, window, extra = _aligned(data, bit, window)
        inflater = isal_zlib.decompressobj(-15, zdict=window)
        span = inflater.decompress(data, extra + wanted)[extra:]
        rest = inflater.unused_data[_TRAILER_BYTES:]
        has_trailer = len(inflater.unused_data) >= _TRAILER_BYTES
        while inflater.eof and rest and len(span) < wanted:  # another gzip stream follows
            inflater = isal_zlib.decompressobj(31)
            span += inflater.decompress(rest, wanted - len(span))
            rest, has_trailer = inflater.unused_data, inflater.eof
    except IsalError:  # type: ignore[misc]  # its stub has no class
        raise DamagedError("it cannot be inflated") from None
    if len(span) != size or (is_last and not has_trailer):
        raise DamagedError("it cannot be inflated")
    return span


def _aligned(data: bytes, bit: int, window: bytes) -> tuple[bytes, bytes, int]:
    """Make deflate data that starts at `bit` of its first byte start at a whole byte.

    Python's inflaters cannot start within a byte. Shifting the data would not work either, since
    stored blocks are aligned to bytes. So filler blocks are put in front, as many as make the real
    data keep its place within the byte.

    Each filler copies three bytes from the start of the window to its end. The window is rotated
    back by as much, so it is right again after the fillers. Returns the new data, the rotated
    window, and the number of bytes that the fillers give, which the caller must discard.
    """
    fillers = next(count for count in range(8) if count * len(_FILLER) % 8 == bit)
    filler_bits = _FILLER * fillers
    # Deflate packs bits into bytes from the lowest up, so the first bit is the least significant.
    lead = int(filler_bits[::-1] or "0", 2) | (data[0] >> bit) << len(filler_bits)
    copied = _FILLER_COPIES * fillers
    rotated = window[_WINDOW_BYTES - copied :] + window[: _WINDOW_BYTES - copied]
    return lead.to_bytes(len(filler_bits) // 8 + 1, "little") + data[1:], rotated, copied
