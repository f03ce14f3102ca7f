"""The bytes of one audio file, whether they are in memory or still in storage."""

import abc
import contextlib
import io
import weakref
from collections.abc import Iterator
from typing import BinaryIO

from soundshard import storage
from soundshard.core import drops
from soundshard.core.row import Row

_WHOLE_BYTES = 16 * 2**20
_PARTLY_NEEDED_BYTES = 256 * 2**10


class Source(abc.ABC):
    """An audio file, or a part of one, whose bytes can be read at any offset."""

    size: int
    data: bytes | None = None  # the whole file, if it is in memory

    @abc.abstractmethod
    def read(self, offset: int, length: int) -> bytes:
        """Read `length` bytes, or fewer at the end of the source."""

    def part(self, start: int, end: int) -> "Source":
        return _Part(self, start, end)


class MemorySource(Source):
    """A file that is wholly in memory."""

    data: bytes

    def __init__(self, data: bytes) -> None:
        self.data = data
        self.size = len(data)

    def read(self, offset: int, length: int) -> bytes:
        return self.data[offset : offset + length]


class _Part(Source):
    def __init__(self, whole: Source, start: int, end: int) -> None:
        self._whole = whole
        self._start = start
        self.size = end - start

    def read(self, offset: int, length: int) -> bytes:
        return self._whole.read(self._start + offset, max(0, min(length, self.size - offset)))


class _StoredSource(Source):
    def __init__(self, file: BinaryIO) -> None:
        weakref.finalize(self, file.close)
        self._file = file
        self.size = file.seek(0, io.SEEK_END)

    def read(self, offset: int, length: int) -> bytes:
        if offset >= self.size:
            return b""
        try:
            self._file.seek(offset)
            return self._file.read(min(length, self.size - offset))
        except storage.DamagedError as error:
            raise _damaged_member(error) from None
        except OSError as error:
            raise storage.StorageError(f"An audio file failed in mid-read: {error}.") from None


def open_source(row: Row, partly: bool) -> Source:
    """Open the row's file. A small one is fetched whole; the limit is lower if `partly` is set."""
    small = _PARTLY_NEEDED_BYTES if partly else _WHOLE_BYTES
    try:
        if 0 < row.size <= small:
            return MemorySource(storage.read(row.path))
        source = _StoredSource(storage.reader(row.path))
    except FileNotFoundError:
        raise drops.reject("missing", "There is no such file.") from None
    except IsADirectoryError:
        raise drops.reject("unreadable", "It is a folder, not a file.") from None
    except storage.DamagedError as error:
        raise _damaged_member(error) from None
    except PermissionError:
        raise drops.reject("unreadable", "Permission to read the file is denied.") from None
    return MemorySource(source.read(0, source.size)) if source.size <= small else source


def _damaged_member(error: storage.DamagedError) -> drops.DropError:
    return drops.reject("damaged_member", f"It is damaged: {error}. Download its archive again.")


class CallbackFile:
    """Presents a source as a file object, which a C library reads through callbacks.

    An exception cannot pass through the library, which would print it and report damaged audio. So
    a failed read looks like the end of the file, and `raising_failures` raises the error later.
    """

    def __init__(self, source: Source) -> None:
        self._source = source
        self._position = 0
        self._failure: BaseException | None = None

    @contextlib.contextmanager
    def raising_failures(self) -> Iterator[None]:
        try:
            yield
        finally:
            self.raise_failure()

    def raise_failure(self) -> None:
        if self._failure is not None:
            raise self._failure

    def read(self, length: int) -> bytes:
        if length <= 0 or self._failure is not None:
            return b""
        try:
            data = self._source.read(self._position, length)
        except BaseException as failure:
            self._failure = failure
            return b""
        self._position += len(data)
        return data

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        origin = {io.SEEK_CUR: self._position, io.SEEK_END: self._source.size}.get(whence, 0)
        if 0 <= origin + offset < 2**62:
            self._position = origin + offset
        return self._position

    def tell(self) -> int:
        return self._position
