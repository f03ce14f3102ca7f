"""Read bytes by position, from several files joined end to end or from cached blocks."""

import bisect
import contextlib
import io
import itertools
import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, BinaryIO, NamedTuple, Protocol, TypeVar

import cachetools

from soundshard.storage.base import Entry, SeekableFile, StorageError
from soundshard.storage.context import Storage
from soundshard.storage.paths import is_local

_REQUEST_BYTES = 4 * 2**20
_REQUESTS_AHEAD = 4
_CACHED_BYTES = 32 * 2**20
_FEWEST_CACHED, _MOST_CACHED = 2, 10

_Block = TypeVar("_Block")


class Ranges(NamedTuple):
    """A sequence of bytes of which any range can be read. Threads may share it."""

    size: int
    read: Callable[[int, int], bytes]  # takes an offset and a length; gives fewer bytes at the end

    @classmethod
    def of_bytes(cls, data: bytes) -> "Ranges":
        return cls(len(data), lambda offset, length: data[offset : offset + length])

    def part(self, start: int, size: int) -> "Ranges":
        def read(offset: int, length: int) -> bytes:
            return self.read(start + offset, max(0, min(length, size - offset)))

        return Ranges(size, read)

    def open(self) -> BinaryIO:
        return io.BufferedReader(SeekableFile(self.size, self.read))


class BlockCache:
    """The blocks that were used last. A build has one, however many archives it reads."""

    def __init__(self) -> None:
        self._blocks: cachetools.LRUCache[Hashable, tuple[int, Any]] = cachetools.LRUCache(
            _CACHED_BYTES, getsizeof=lambda sized_block: _weight(sized_block[0])
        )
        self._loading = threading.Condition()

    def get(self, key: Hashable, size: int, load: Callable[[], _Block]) -> _Block:
        """Threads that want the same block wait for the one that loads it."""
        block: _Block = self._sized_block(key, size, load)[1]
        return block

    @cachetools.cachedmethod(
        lambda self: self._blocks,
        key=lambda self, key, size, load: key,
        condition=lambda self: self._loading,
    )
    def _sized_block(self, key: Hashable, size: int, load: Callable[[], Any]) -> tuple[int, Any]:
        return size, load()


def _weight(size: int) -> int:
    """What a block counts as, so that the cache holds between the fewest and the most blocks."""
    return min(max(size, _CACHED_BYTES // _MOST_CACHED), _CACHED_BYTES // _FEWEST_CACHED)


class Files(Protocol):
    """How an archive reads its own bytes, which may lie inside another archive."""

    storage: Storage
    cache: BlockCache

    def stat(self, path: str) -> Entry | None: ...
    def read(self, path: str, offset: int = 0, length: int | None = None) -> bytes: ...
    def open(self, path: str) -> BinaryIO: ...


def joined(files: Files, pieces: Sequence[Entry]) -> Ranges:
    """The pieces end to end. On an object store, reads that are close together share a request."""
    bounds = [0, *itertools.accumulate(piece.size for piece in pieces)]

    def read_piece(index: int, offset: int, length: int) -> bytes:
        data = files.read(pieces[index].path, offset, length)
        if len(data) != length:
            raise StorageError(f"{pieces[index].path} changed while it was being read. Run again.")
        return data

    whole = _spanning(bounds, read_piece)
    if is_local(pieces[0].path):
        return whole
    starts = [*range(0, whole.size, _REQUEST_BYTES), whole.size]
    return in_blocks(
        files.cache, pieces[0], starts, lambda index: whole.read(starts[index], _REQUEST_BYTES)
    )


@contextlib.contextmanager
def reading_ahead(stored: Ranges) -> Iterator[Ranges]:
    """Fetch the next blocks of `joined` on threads, since one connection to a store is slow."""
    last_read = last_requested = -1

    def read(offset: int, length: int) -> bytes:
        nonlocal last_read, last_requested
        block = offset // _REQUEST_BYTES
        if block == last_read + 1:  # not while large members are being skipped
            for ahead in range(max(block, last_requested) + 1, block + _REQUESTS_AHEAD + 1):
                threads.submit(stored.read, ahead * _REQUEST_BYTES, 1)
                last_requested = ahead
        last_read = block
        return stored.read(offset, length)

    with ThreadPoolExecutor(_REQUESTS_AHEAD) as threads:
        yield Ranges(stored.size, read)


def in_blocks(
    cache: BlockCache, key: Hashable, bounds: Sequence[int], load: Callable[[int], bytes]
) -> Ranges:
    """Bytes that are loaded a block at a time. Block n lies from `bounds[n]` to the next bound."""

    def read_block(index: int, offset: int, length: int) -> bytes:
        size = bounds[index + 1] - bounds[index]
        return cache.get((key, index), size, lambda: load(index))[offset : offset + length]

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
