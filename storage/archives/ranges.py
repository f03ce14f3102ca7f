"""Bytes by position: of several files end to end, or of blocks that are costly to make."""

import bisect
import contextlib
import io
import itertools
import os
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, BinaryIO, NamedTuple, TypeVar

from soundshard import storage
from soundshard.storage import Entry, StorageError
from soundshard.storage.base import SeekableFile

_REQUEST_BYTES = 4 * 2**20
_REQUESTS_AHEAD = 4
_CACHED_BYTES = 32 * 2**20
_FEWEST_CACHED, _MOST_CACHED = 2, 10

_Block = TypeVar("_Block")


class Ranges(NamedTuple):
    size: int
    read: Callable[[int, int], bytes]  # offset and length; fewer bytes at the end

    def part(self, start: int, size: int) -> "Ranges":
        return Ranges(size, lambda at, n: self.read(start + at, max(0, min(n, size - at))))

    def open(self) -> BinaryIO:
        return io.BufferedReader(SeekableFile(self.size, self.read))


def joined(files: Sequence[Entry]) -> Ranges:
    """The files end to end. Neighbouring reads from a store share a request."""
    bounds = [0, *itertools.accumulate(file.size for file in files)]

    def read_file(index: int, offset: int, length: int) -> bytes:
        data = storage.read(files[index].path, offset, length)
        if len(data) != length:
            raise StorageError(f"{files[index].path} changed while it was being read. Run again.")
        return data

    whole = _spanning(bounds, read_file)
    if storage.is_local(files[0].path):
        return whole
    requests = [*range(0, whole.size, _REQUEST_BYTES), whole.size]
    return in_blocks(files[0], requests, lambda n: whole.read(requests[n], _REQUEST_BYTES))


@contextlib.contextmanager
def reading_ahead(stored: Ranges) -> Iterator[Ranges]:
    """For one pass over what `joined` gives on a store, where a single connection is slow."""
    latest = asked = -1

    def read(offset: int, length: int) -> bytes:
        nonlocal latest, asked
        block = offset // _REQUEST_BYTES
        if block == latest + 1:  # not while large members are being skipped
            for ahead in range(max(block, asked) + 1, block + _REQUESTS_AHEAD + 1):
                threads.submit(stored.read, ahead * _REQUEST_BYTES, 1)
                asked = ahead
        latest = block
        return stored.read(offset, length)

    with ThreadPoolExecutor(_REQUESTS_AHEAD) as threads:
        yield Ranges(stored.size, read)


def in_blocks(key: Hashable, bounds: Sequence[int], load: Callable[[int], bytes]) -> Ranges:
    """Block n lies from `bounds[n]` to the next bound. The latest blocks are kept."""

    def read_block(index: int, offset: int, length: int) -> bytes:
        size = bounds[index + 1] - bounds[index]
        return cached((key, index), size, lambda: load(index))[offset : offset + length]

    return _spanning(bounds, read_block)


def _spanning(bounds: Sequence[int], read_part: Callable[[int, int, int], bytes]) -> Ranges:
    def read(offset: int, length: int) -> bytes:
        end, parts = min(offset + length, bounds[-1]), []
        while offset < end:
            index = bisect.bisect(bounds, offset) - 1
            stop = min(end, bounds[index + 1])
            parts.append(read_part(index, offset - bounds[index], stop - offset))
            offset = stop
        return b"".join(parts)

    return Ranges(bounds[-1], read)


class _Cache:
    """One for the process, so that memory does not grow with the number of archives."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.blocks: OrderedDict[Hashable, tuple[int, Future[Any]]] = OrderedDict()
        self.size = 0


_cache = _Cache()
os.register_at_fork(after_in_child=lambda: _Cache.__init__(_cache))


def cached(key: Hashable, size: int, load: Callable[[], _Block]) -> _Block:
    """Threads that want the same block wait for the one that loads it."""
    mine: Future[_Block] = Future()
    with _cache.lock:
        _, future = _cache.blocks.setdefault(key, (size, mine))
        _cache.blocks.move_to_end(key)
        _cache.size += size * (future is mine)
        while len(_cache.blocks) > (
            _FEWEST_CACHED if _cache.size > _CACHED_BYTES else _MOST_CACHED
        ):
            _cache.size -= _cache.blocks.popitem(last=False)[1][0]
    if future is mine:
        try:
            mine.set_result(load())
        except BaseException as error:
            with _cache.lock:
                _cache.size -= _cache.blocks.pop(key, (0,))[0]
            mine.set_exception(error)
    block: _Block = future.result()
    return block
