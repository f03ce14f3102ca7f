"""The archives that this process has opened, and what a run keeps of them."""

import os
import posixpath
import threading
from collections.abc import Iterator
from typing import BinaryIO, Protocol

from soundshard import storage
from soundshard.storage import Entry
from soundshard.storage.archives import names
from soundshard.storage.archives.archive import Archive


class Holder(Protocol):
    """A file with members. The paths that it takes start with its own."""

    path: str

    def __hash__(self) -> int: ...
    def members(self) -> Iterator[tuple[str, int, int]]: ...
    def stamp(self, size: int) -> str: ...
    def stat(self, path: str) -> Entry | None: ...
    def read(self, path: str, offset: int = 0, length: int | None = None) -> bytes: ...
    def open(self, path: str) -> BinaryIO: ...


_holders: dict[str, Holder | None] = {}  # None for a folder that is only named like an archive
_ranks: dict[str, int] = {}
_opening = threading.RLock()


def holder_of(path: str) -> Holder | None:
    """The innermost archive or Parquet file that the path leads into."""
    for candidate in names.holders(path):
        if candidate not in _holders:
            with _opening:
                if candidate not in _holders:
                    entry = storage.stat(candidate)
                    _holders[candidate] = entry and _open(entry)
        if holder := _holders[candidate]:
            return holder
    return None


def _open(entry: Entry) -> Holder:
    if entry.path.lower().endswith(".parquet"):
        from soundshard.storage.archives.parquet import ParquetColumns

        return ParquetColumns(entry)
    return open_archive(entry, verify=False)


def open_archive(entry: Entry, verify: bool = True) -> Archive:
    parent = holder_of(entry.path)
    archive = Archive(entry, parent if isinstance(parent, Archive) else None, verify)
    _holders[entry.path] = archive
    _ranks.setdefault(entry.path, len(_ranks))
    return archive


def position(path: str) -> tuple[int, int] | None:
    holder = holder_of(path)
    return (_ranks[holder.path], holder.offset(path)) if isinstance(holder, Archive) else None


def unpack_pending() -> None:
    """Before the workers start, or each of them would do it."""
    for archive in _archives():
        archive.unpack()


def delete_listings(folder: str, but_used: bool) -> None:
    keys = {archive.key for archive in _archives() if but_used}
    saved = (entry.path for entry in storage.children(folder).files)
    storage.delete([path for path in saved if posixpath.basename(path) not in keys])


def forget() -> None:
    _holders.clear()
    _ranks.clear()


def _archives() -> list[Archive]:
    return [holder for holder in list(_holders.values()) if isinstance(holder, Archive)]


def _after_fork() -> None:
    global _opening
    _opening = threading.RLock()


os.register_at_fork(after_in_child=_after_fork)
