"""Whether a published file is still what was written, and making sure that it stays so."""

import os
from typing import Protocol

from soundshard import storage
from soundshard.storage.hashing import HashingReader


class Expected(Protocol):
    bytes: int
    sha256: str
    stamp: str | None


def stamp_of(entry: storage.Entry) -> str:
    """A program can set a local file's modification time back, but not the time of its inode."""
    is_local = storage.is_local(entry.path)
    return f"{entry.stamp}-{os.stat(entry.path).st_ctime_ns}" if is_local else entry.stamp


def stamp_if_intact(path: str, expected: Expected, trusts_disk: bool = False) -> str | None:
    """A store vouches for a stamp. A disk can rot under one, so its files are hashed."""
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
    """A file, or a folder's list of names. A store has done this when it answers."""
    if storage.is_local(path):
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        except OSError as error:
            if not os.path.isdir(path):  # some mounts cannot do it for a folder
                raise storage.StorageError(f"Cannot write {path}: {error.strerror}.") from None
        finally:
            os.close(descriptor)
