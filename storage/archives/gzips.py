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


class Points(msgspec.Struct, array_like=True):
    """Each list has an item for every span, and one for the end."""

    bits: list[int]  # in the gzip file
    offsets: list[int]  # in what it holds
    windows: list[int]  # in the compressed windows


class Scan:
    """The one pass. `points` and `windows` are set when the block ends."""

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
        # rapidgzip passes over an end that is missing.
        windows = Ranges.of_bytes(self.windows)
        _span(self._packed, self.points, windows, len(self.points.bits) - 2)

    def _read(self, offset: int, length: int) -> bytes:
        """An exception cannot cross rapidgzip's threads, so it waits, and the file seems to end."""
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
    start, bit = divmod(points.bits[index], 8)
    data = packed.read(start, points.bits[index + 1] // 8 + 16 - start)
    size = points.offsets[index + 1] - points.offsets[index]
    is_last = index + 2 == len(points.bits)
    try:
        saved = windows.read(
            points.windows[index], points.windows[index + 1] - points.windows[index]
        )
        window = isal_zlib.decompress(saved) if saved else bytes(_WINDOW_BYTES)
        # An inflater starts at a whole byte, so fillers take up the bits before the block. They
        # copy from the start of the window to its end, which is turned back by as much.
        fillers = 3 * bit % 8
        copied = 3 * fillers
        lead = int((_FILLER * fillers)[::-1] or "0", 2) | data[0] >> bit << 35 * fillers
        turned = window[_WINDOW_BYTES - copied :] + window[: _WINDOW_BYTES - copied]
        inflater = isal_zlib.decompressobj(-15, zdict=turned)
        data = lead.to_bytes(35 * fillers // 8 + 1, "little") + data[1:]
        span = inflater.decompress(data, copied + size + is_last)[copied:]
        rest = inflater.unused_data[_TRAILER_BYTES:]
        is_whole = len(inflater.unused_data) >= _TRAILER_BYTES
        while inflater.eof and rest and (is_last or len(span) < size):  # gzip files end to end
            inflater = isal_zlib.decompressobj(31)
            span += inflater.decompress(rest, size + is_last - len(span))
            rest, is_whole = inflater.unused_data, inflater.eof
    except IsalError:  # type: ignore[misc]  # its stub has no class
        raise DamagedError("it cannot be inflated") from None
    if len(span) != size or (is_last and not is_whole):
        raise DamagedError("it cannot be inflated")
    return span
