"""The local file system."""

import contextlib
import errno
import os
import shutil
import stat
import sys
from collections.abc import Iterator, Sequence
from typing import BinaryIO

from soundshard.transforms.storage.ahead import map_ahead
from soundshard.transforms.storage.base import Entry, Listing, StorageError

_ABSENT = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENAMETOOLONG)
_WRITTEN_AT_ONCE = 2**20  # for records of 32 kB, a third cheaper than 64 KiB


class LocalStore:
    def read(self, path: str, offset: int = 0, length: int | None = None) -> bytes:
        try:
            with open(path, "rb", buffering=0) as file:
                if offset:
                    file.seek(offset)
                if length is None:
                    return file.readall()
                data = file.read(length)
                while len(data) < length and (more := file.read(length - len(data))):
                    data += more
                return data
        except OSError as error:
            raise _read_failure(path, error) from None

    def open(self, path: str) -> BinaryIO:
        try:
            return open(path, "rb")
        except OSError as error:
            raise _read_failure(path, error) from None

    @contextlib.contextmanager
    def create(self, path: str) -> Iterator[BinaryIO]:
        folder = os.path.dirname(path)
        partial = os.path.join(folder, f".{os.urandom(8).hex()}.partial")
        try:
            with _writing(path):
                os.makedirs(folder, exist_ok=True)
                with open(partial, "wb", buffering=_WRITTEN_AT_ONCE) as file:
                    yield file
                os.replace(partial, path)
        except BaseException:
            with contextlib.suppress(OSError):
                os.unlink(partial)
            raise

    def stat(self, path: str) -> Entry | None:
        try:
            status = os.stat(path)
        except ValueError:  # a NUL in the name
            return None
        except OSError as error:
            if error.errno in _ABSENT:
                return None
            raise _read_failure(path, error) from None
        if not stat.S_ISREG(status.st_mode):
            return None
        return Entry(path, status.st_size, f"{status.st_size}-{status.st_mtime_ns}")

    def children(self, folder: str) -> Listing:
        listing = Listing([], [])
        for path, is_folder in _scan(folder, hidden=True):
            if is_folder:
                listing.folders.append(path)
            elif entry := self.stat(path):
                listing.files.append(entry)
        return listing

    def walk(self, folder: str, hidden: bool = False) -> Iterator[Entry]:
        return self._walk(folder, hidden, ancestors=frozenset())

    def _walk(self, folder: str, hidden: bool, ancestors: frozenset[str]) -> Iterator[Entry]:
        real = os.path.realpath(folder)
        if real in ancestors:  # a link back up the tree
            return
        for path, is_folder in _scan(folder, hidden):
            if is_folder:
                yield from self._walk(path, hidden, ancestors | {real})
            else:
                # A broken link stays in the listing, so that it ends as a reject.
                yield self.stat(path) or Entry(path, 0, "")

    def delete(self, paths: Sequence[str]) -> None:
        for path in paths:
            with _writing(path), contextlib.suppress(FileNotFoundError):
                os.unlink(path)

    def delete_tree(self, folder: str) -> None:
        files = [os.path.join(at, name) for at, _, names in os.walk(folder) for name in names]
        # Freeing gigabytes of cached pages takes a while, and cores can share that.
        for _ in map_ahead(lambda path: self.delete([path]), files, ahead=4):
            pass
        with _writing(folder), contextlib.suppress(FileNotFoundError):
            shutil.rmtree(folder)

    def copy(self, source: str, target: str) -> None:
        with _writing(target):
            os.makedirs(os.path.dirname(target), exist_ok=True)
        try:
            os.link(source, target)
        except OSError:  # another file system, or one without hard links
            with self.open(source) as reader, self.create(target) as writer:
                shutil.copyfileobj(reader, writer, 2**20)

    def move(self, source: str, target: str) -> None:
        with _writing(target):
            os.makedirs(os.path.dirname(target), exist_ok=True)
            try:
                os.replace(source, target)
            except OSError as error:
                if error.errno != errno.EXDEV:
                    raise
                self.copy(source, target)
                os.unlink(source)

    def swap(self, path: str, data: bytes, expected: str | None) -> str | None:
        """Not atomic by itself: local callers hold a `flock`."""
        current = self.stat(path)
        if (current and current.stamp) != expected:
            return None
        with self.create(path) as file:
            file.write(data)
        written = self.stat(path)
        return written.stamp if written else None


def will_read(path: str, offset: int, length: int) -> None:
    """Have the system start on bytes that are not in its cache, where it takes such advice."""
    if sys.platform == "linux":
        with contextlib.suppress(OSError):  # the read itself will report it
            descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
            try:
                os.posix_fadvise(descriptor, offset, length, os.POSIX_FADV_WILLNEED)
            finally:
                os.close(descriptor)


def _scan(folder: str, hidden: bool) -> list[tuple[str, bool]]:
    """Paths and whether each is a folder, in the order in which an object store lists them."""
    try:
        with os.scandir(folder) as entries:
            found = [(e.path, e.is_dir()) for e in entries if hidden or not e.name.startswith(".")]
    except OSError as error:
        if error.errno in _ABSENT:
            return []
        raise StorageError(f"Cannot list {folder}: {error.strerror}.") from None
    return sorted(found, key=lambda item: item[0] + "/" if item[1] else item[0])


def _read_failure(path: str, error: OSError) -> Exception:
    """One file's own faults stay OSErrors; a failing disk or mount does not."""
    if error.errno in _ABSENT:
        return FileNotFoundError(errno.ENOENT, "No such file", path)
    if isinstance(error, PermissionError | IsADirectoryError):
        return error
    return StorageError(f"Cannot read {path}: {error.strerror}.")


@contextlib.contextmanager
def _writing(path: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        remedy = " Free some space or name another --work-dir, then run again." if full else ""
        raise StorageError(f"Cannot write {path}: {error.strerror}.{remedy}") from None
