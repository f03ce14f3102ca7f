"""Files by path or URL, wherever they are. `base.Store` says what each call promises.

Beam's FileSystems would not do: it builds a client for every open, publishes a partial object
when a write fails, and has no conditional write.

An archive is a folder too, for reading: see `archives`.
"""

import contextlib
import errno
import functools
import importlib
import os
import posixpath
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, BinaryIO, TypeVar

from soundshard.core.errors import UsageError
from soundshard.storage.ahead import map_ahead
from soundshard.storage.archives import names as _names
from soundshard.storage.base import Entry, Listing, StorageError, Store
from soundshard.storage.local import LocalStore

if TYPE_CHECKING:
    from soundshard.storage.archives.opened import Holder
    from soundshard.storage.archives.view import View

_In = TypeVar("_In")
_Out = TypeVar("_Out")
__all__ = ["Entry", "Listing", "StorageError"]

# The settings that name the folders for saved listings of archives, and for unpacked copies.
LISTINGS, UNPACKED = "archive_listings", "unpacked_archives"

_LOCAL = LocalStore()
_STORES = {"gs": ("gcs", "GcsStore"), "s3": ("s3", "S3Store")}
_settings: dict[str, str] = {}
_views: list["View"] = []


class DamagedError(OSError):
    """One member of an archive cannot be read. The others may be sound."""

    def __init__(self, cause: str) -> None:
        super().__init__(errno.EBADMSG, cause)

    def __str__(self) -> str:
        return str(self.strerror)


def configure(settings: dict[str, str]) -> None:
    """Give this process's clients Beam's storage options, such as `s3_endpoint_url`."""
    if settings != _settings:
        changed = {name for name, _ in settings.items() ^ _settings.items()}
        _settings.clear()
        _settings.update(settings)
        if changed - {LISTINGS, UNPACKED}:
            _remote_store.cache_clear()
        if opened := sys.modules.get(f"{__name__}.archives.opened"):
            opened.forget()


def settings() -> dict[str, str]:
    """What `configure` needs to make another process see what this one does."""
    return dict(_settings)


def folder_for(setting: str) -> str:
    """Outside a build, as in `plan`, a temporary folder serves."""
    if setting not in _settings:
        _settings[setting] = join(_temporary_folder().name, setting)
    return _settings[setting]


@contextlib.contextmanager
def showing(view: "View") -> Iterator[None]:
    """Within the block, and in this process only, the view takes the place of its folder."""
    _views.append(view)
    try:
        yield
    finally:
        _views.remove(view)


def position(path: str) -> tuple[int, int] | None:
    """For a member of an archive, a key that sorts members in the order that is quick to read."""
    if not _names.holders(path):
        return None
    from soundshard.storage.archives import opened

    return opened.position(path)


def is_local(path: str) -> bool:
    return path.startswith("/") or "://" not in path


def map_near(
    place: str, function: Callable[[_In], _Out], items: Iterable[_In], ahead: int = 8
) -> Iterator[_Out]:
    """`map`, on threads where `place` is on a store and each item would wait for a reply."""
    return map(function, items) if is_local(place) else map_ahead(function, items, ahead)


def absolute(path: str | os.PathLike[str]) -> str:
    """The form in which paths are kept and compared."""
    text = os.fspath(path)
    return os.path.abspath(os.path.expanduser(text)) if is_local(text) else text.rstrip("/")


def join(folder: str, *names: str) -> str:
    return posixpath.join(folder, *names)


def read(path: str, offset: int = 0, length: int | None = None) -> bytes:
    path = _real(path)
    return (_holder(path) or _store(path)).read(path, offset, length)


def read_stamped(path: str) -> tuple[bytes, str]:
    path = _real(path)
    if holder := _holder(path):
        data, entry = holder.read(path, 0, None), holder.stat(path)
        return data, entry.stamp if entry else ""
    return _store(path).read_stamped(path)


def read_if_present(path: str) -> bytes | None:
    try:
        return read(path)
    except FileNotFoundError:
        return None


def reader(path: str) -> BinaryIO:
    path = _real(path)
    return (_holder(path) or _store(path)).open(path)


def create(path: str) -> AbstractContextManager[BinaryIO]:
    return _store(path).create(path)


def write(path: str, data: bytes) -> None:
    with create(path) as file:
        file.write(data)


def stat(path: str) -> Entry | None:
    if not _views and not _names.holders(path):  # the usual case, once for each row of a manifest
        return _store(path).stat(path)
    real = _real(path)
    entry = (_holder(real) or _store(real)).stat(real)
    return entry._replace(path=path) if entry and real != path else entry


def children(folder: str) -> Listing:
    return (_view(folder) or _store(folder)).children(folder)


def walk(folder: str, hidden: bool = False) -> Iterator[Entry]:
    return (_view(folder) or _store(folder)).walk(folder, hidden)


def delete(paths: Sequence[str]) -> None:
    """Delete files that all lie in one store."""
    if paths:
        _store(paths[0]).delete(paths)


def delete_tree(folder: str) -> None:
    _store(folder).delete_tree(folder)


def copy(source: str, target: str) -> None:
    if _store(source) is _store(target):
        _store(source).copy(source, target)
    else:
        with reader(source) as original, create(target) as duplicate:
            shutil.copyfileobj(original, duplicate, 2**20)


def move(source: str, target: str) -> None:
    if _store(source) is _store(target):
        _store(source).move(source, target)
    else:
        copy(source, target)
        delete([source])


def swap(path: str, data: bytes, expected: str | None) -> str | None:
    return _store(path).swap(path, data, expected)


def _real(path: str) -> str:
    for view in _views:
        path = view.real(path)
    return path


def _holder(path: str) -> "Holder | None":
    if not _names.holders(path):
        return None
    from soundshard.storage.archives import opened

    return opened.holder_of(path)


def _view(folder: str) -> "View | None":
    if view := next((view for view in reversed(_views) if view.shows(folder)), None):
        return view
    if holder := _holder(folder + "/"):
        from soundshard.storage.archives.view import view_of

        return view_of(holder)
    return None


@functools.cache
def _temporary_folder() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="soundshard-")


def _store(path: str) -> Store:
    return _LOCAL if is_local(path) else _remote_store(path.partition("://")[0])


@functools.cache
def _remote_store(scheme: str) -> Store:
    if scheme not in _STORES:
        raise UsageError(f"{scheme}:// is not supported. Use a local path, gs:// or s3://.")
    module, name = _STORES[scheme]
    store: Store = getattr(importlib.import_module(f"{__name__}.{module}"), name)(dict(_settings))
    return store


# A forked process must not talk over its parent's connections.
os.register_at_fork(after_in_child=_remote_store.cache_clear)
