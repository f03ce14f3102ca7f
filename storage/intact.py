"""Check that a published file is still what was written, and flush a new one to its disk."""

import os
from typing import Protocol

from soundshard import storage
from soundshard.storage.hashing import HashingReader
from soundshard.storage.local import without_inode


class Expected(Protocol):
    """What was noted of a file when it was written."""

    bytes: int
    sha256: str
    stamp: str | None


def stamp_of(entry: storage.Entry) -> str:
    """The stamp that dataset.json stores. It has no inode, which can differ from host to host."""
    return without_inode(entry.stamp) if storage.is_local(entry.path) else entry.stamp


def stamp_if_intact(path: str, expected: Expected, trusts_disk: bool = False) -> str | None:
    """The file's stamp if it has the expected bytes, or else None.

    On an object store, an unchanged stamp proves that. A disk can damage a file without changing
    its stamp, so local files are hashed unless `trusts_disk` is set.
    """
    entry = storage.stat(path)
    if entry is None or entry.size != expected.bytes:
        return None
    stamp = stamp_of(entry)
    if stamp == expected.stamp and (trusts_disk or not storage.is_local(path)):
        return stamp
    return stamp if sha256_of(path) == expected.sha256 else None


def sha256_of(path: str) -> str:
    with storage.reader(path) as file:
        return HashingReader(file).finish()


def force_to_disk(path: str) -> None:
    """Flush a file, or a folder's list of names. An object store does so before it answers."""
    if storage.is_local(path):
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        except OSError as error:
            if not os.path.isdir(path):  # some mounts cannot do it for a folder
                raise storage.StorageError(f"Cannot write {path}: {error.strerror}.") from None
        finally:
            os.close(descriptor)
