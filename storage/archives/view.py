"""A folder as it would be with its archives unpacked where they lie."""

import bisect
import functools
import posixpath
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from soundshard import storage
from soundshard.core.errors import SoundshardError, printable
from soundshard.storage import Entry, Listing
from soundshard.storage.archives import listing, names, opened
from soundshard.storage.archives.archive import Archive
from soundshard.storage.archives.opened import Holder


class _Placed(NamedTuple):
    holder: Holder
    place: str  # the folder that it is unpacked into; empty, or ends in a slash


class View:
    """Paths below `folder` that need not exist, each of which stands for a member or a file."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.notes: list[str] = []
        self.repeats: list[tuple[Entry, Entry]] = []  # files of one name in two archives
        self._members: dict[str, tuple[_Placed, int]] = {}  # with their sizes
        self._loose: dict[str, Entry] = {}
        self._sorted: list[str] = []

    @classmethod
    def of_holder(cls, holder: Holder) -> "View":
        view, placed = cls(holder.path), _Placed(holder, "")
        view._members = {name: (placed, size) for name, _, size in holder.members()}
        view._sorted = sorted(view._members)
        return view

    @classmethod
    def unpacking(cls, folder: str, files: Iterable[Entry], below: Callable[[str], str]) -> "View":
        """`files` are all those in the folder, or else the archive that `folder` names.

        `below` gives, for an archive's name, a folder to put its members in, or nothing.
        """
        view = cls(folder)
        files = list(files)
        for entry in _leaders(files):
            place, _, name = entry.path[len(folder) + 1 :].rpartition("/")
            place = posixpath.join(place, below(name or posixpath.basename(folder)), "")
            archive = opened.open_archive(entry)
            with archive.explained():
                view._add(archive, place, [archive.most_bytes, listing.MOST_MEMBERS])
        loose = (entry for entry in files if not names.is_archive(entry.path))
        view._loose = {entry.path[len(folder) + 1 :]: entry for entry in loose}
        view._sorted = sorted(view._members.keys() | view._loose.keys())
        return view

    def _add(self, archive: Archive, place: str, room: list[int]) -> None:
        """`room` is the bytes and the members that one download may still bring."""
        if archive.note and archive.depth == 1:
            self.notes.append(printable(archive.note))
        placed, inner = _Placed(archive, place), {}
        for name, offset, size in archive.members():
            path = f"{archive.path}/{name}"
            room[1] -= 1
            if size and names.is_archive(name) and not _is_hidden(name):
                inner[Entry(path, size, archive.stamp(size))] = offset
                continue
            room[0] -= size
            if place + name in self._members and not _is_hidden(name):
                self.repeats.append((self._real_entry(place + name), Entry(path, size, "")))
            self._members[place + name] = placed, size
        if room[0] < 0:
            raise listing.too_large(archive.most_bytes)
        if room[1] < 0:
            raise listing.too_many()
        for entry in _leaders(sorted(inner, key=inner.__getitem__)):
            folder = posixpath.dirname(entry.path[len(archive.path) + 1 :])
            self._add(opened.open_archive(entry), posixpath.join(place + folder, ""), room)

    def real(self, path: str) -> str:
        """The path by which any process finds the file."""
        name = path[len(self.folder) + 1 :]
        if name in self._members and name not in self._loose and path.startswith(self.folder + "/"):
            holder, place = self._members[name][0]
            return f"{holder.path}/{name[len(place) :]}"
        return path

    def walk(self, folder: str, hidden: bool = False) -> Iterator[Entry]:
        inside = self._inside(folder)
        for name in self._names_below(inside):
            if hidden or "/." not in "/" + name[len(inside) :]:
                yield self._entry(name)

    def children(self, folder: str) -> Listing:
        inside = self._inside(folder)
        folders, files = {}, []
        for name in self._names_below(inside):
            child, slash, _ = name[len(inside) :].partition("/")
            if slash:
                folders[f"{self.folder}/{inside}{child}"] = True
            else:
                files.append(self._entry(name))
        return Listing(list(folders), files)

    def shows(self, folder: str) -> bool:
        return (folder + "/").startswith(self.folder + "/") and bool(
            self._names_below(self._inside(folder))
        )

    def _inside(self, folder: str) -> str:
        return (folder.rstrip("/") + "/")[len(self.folder) + 1 :]

    def _names_below(self, inside: str) -> list[str]:
        if not inside:
            return self._sorted
        bounds = (bisect.bisect_left(self._sorted, inside[:-1] + end) for end in "/0")
        return self._sorted[slice(*bounds)]

    def _entry(self, name: str) -> Entry:
        if entry := self._loose.get(name):
            return entry
        (holder, _), size = self._members[name]
        return Entry(f"{self.folder}/{name}", size, holder.stamp(size))

    def _real_entry(self, name: str) -> Entry:
        return self._entry(name)._replace(path=self.real(f"{self.folder}/{name}"))


@functools.lru_cache(maxsize=2)
def view_of(holder: Holder) -> View:
    return View.of_holder(holder)


def leader_of(entry: Entry, known: dict[str, Entry] | None = None) -> Entry:
    """The piece that stands for the archive that `entry` is, or is a piece of."""
    candidates = names.leaders(entry.path)
    if candidates == [entry.path]:
        return entry
    for path in candidates:
        if leader := (known.get(path) if known else storage.stat(path)):
            return leader
    raise SoundshardError(
        f"{printable(entry.path)} is a piece of an archive, and "
        f"{printable(posixpath.basename(candidates[-1]))} is missing. Download it."
    )


def _leaders(files: list[Entry]) -> list[Entry]:
    pieces = {entry.path: entry for entry in files if names.is_archive(entry.path)}
    return list(dict.fromkeys(leader_of(entry, pieces) for entry in pieces.values()))


def _is_hidden(name: str) -> bool:
    return "/." in "/" + name or "__MACOSX/" in name
