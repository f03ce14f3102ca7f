"""One listing of a folder, which answers every later question about its files."""

import posixpath
from array import array
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from soundshard import storage
from soundshard.core.drops import rejected
from soundshard.core.errors import SoundshardError
from soundshard.core.row import Row
from soundshard.core.textfile import encoding_of
from soundshard.core.unicode import nfc
from soundshard.sources.files import FileFinder
from soundshard.storage import Entry

NameTest = Callable[[str], object]

_CLUTTER_FOLDERS = frozenset({"__MACOSX", "@eaDir", "$RECYCLE.BIN", "__pycache__"})
_MISSING = rejected("missing", "The corpus lists this clip, but its audio is absent. Restore it.")


class File(NamedTuple):
    """One file of a listed folder."""

    folder: "Folder"
    position: int
    name: str

    @property
    def path(self) -> str:
        return f"{self.folder.path}/{self.name}"

    @property
    def place(self) -> str:
        """The path from the folder that the user named."""
        return self.folder.place + self.name

    @property
    def size(self) -> int:
        return self.folder.sizes[self.position]

    @property
    def is_taken(self) -> bool:
        return bool(self.folder.taken[self.position])

    @property
    def entry(self) -> Entry:
        folder, index = self.folder, self.position
        stamp = folder.stamps[folder.ends[index] : folder.ends[index + 1]]
        return Entry(self.path, folder.sizes[index], stamp.decode())

    def take(self) -> Entry:
        """Mark the file as used. A file that is never taken stops the run: see accounting.py."""
        self.folder.taken[self.position] = True
        return self.entry

    def row(self, id: str = "", origin: str = "") -> Row:
        (path, size, stamp), place = self.take(), self.place
        return Row(nfc(id or place), path, origin or place, size=size, stamp=stamp)

    def head(self) -> str:
        """The start of a text file, roughly decoded: enough to tell which corpus it belongs to."""
        try:
            data = storage.read(self.path, 0, 2**14)
        except OSError as error:
            raise SoundshardError(f"Cannot read {self.path}: {error.strerror}.") from None
        return data.decode(encoding_of(data), "replace").removeprefix("\ufeff")


FileTest = Callable[[File], object]


def named(wanted: NameTest) -> FileTest:
    """A test of files that looks only at their names."""
    return lambda file: wanted(file.name)


@dataclass(slots=True, eq=False)
class Folder:
    """A listed folder, with all that is below it.

    Its files are kept in columns: an object for each would triple the memory of a large corpus.
    """

    path: str
    place: str = ""  # empty, or ends in a slash
    folders: dict[str, "Folder"] = field(default_factory=dict)  # by NFC name
    names: list[str] = field(default_factory=list)  # sorted
    sizes: "array[int]" = field(default_factory=lambda: array("q"))
    stamps: bytearray = field(default_factory=bytearray)
    ends: "array[int]" = field(default_factory=lambda: array("q", [0]))  # of the stamps
    taken: bytearray = field(default_factory=bytearray)
    aliases: dict[str, int] = field(default_factory=dict)  # the NFC of names stored otherwise

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)

    def file(self, relative: str) -> File | None:
        """The file at a relative path, in whichever Unicode form its name is stored."""
        name, slash, rest = nfc(relative).partition("/")
        if slash:
            return self.folders[name].file(rest) if name in self.folders else None
        position = bisect_left(self.names, name)
        if position == len(self.names) or self.names[position] != name:
            position = self.aliases.get(name, -1)
        return File(self, position, self.names[position]) if position >= 0 else None

    def row(self, relative: str, origin: str) -> Row:
        """The row for a file that one of the corpus's lists names, whether it is there or not."""
        file = self.file(relative)
        return file.row(origin=origin) if file else self.missing(relative, origin)

    def missing(self, name: str, origin: str, id: str = "") -> Row:
        """The rejected row for a clip that should be in this folder."""
        return Row(nfc(id or self.place + name), f"{self.path}/{name}", origin, drop=_MISSING)

    def child(self, name: str) -> "Folder":
        """The folder of that name in this one, or an empty folder if there is none."""
        return self.folders.get(name) or Folder(f"{self.path}/{name}", f"{self.place}{name}/")

    def untaken(self) -> Iterator[File]:
        return (File(self, i, name) for i, name in enumerate(self.names) if not self.taken[i])

    def files(self, wanted: NameTest = bool) -> Iterator[File]:
        return (File(self, i, name) for i, name in enumerate(self.names) if wanted(name))

    def descend(self) -> Iterator["Folder"]:
        """This folder and every one below it."""
        yield self
        for child in self.folders.values():
            yield from child.descend()

    def files_below(self, wanted: NameTest = bool) -> Iterator[File]:
        return (file for folder in self.descend() for file in folder.files(wanted))

    def holds(self, wanted: NameTest) -> bool:
        return any(self.files_below(wanted))

    def pass_over(self, wanted: NameTest = bool) -> None:
        """Count files as used, because they only repeat files that are."""
        for file in self.files(wanted):
            file.take()


class ListedFiles(FileFinder):
    """Finds files in a folder's listing. It asks the store only for those outside, or hidden."""

    def __init__(self, top: Folder) -> None:
        super().__init__()
        self._listing, self.top = top, top.path

    def find(self, path: str) -> Entry | None:
        if not self._listing_covers(path):
            return super().find(path)
        file = self._listing.file(path.removeprefix(f"{self.top}/"))
        return file.take() if file else None

    def list_ahead(self, paths: Iterable[str]) -> None:
        super().list_ahead(path for path in paths if not self._listing_covers(path))

    def _listing_covers(self, path: str) -> bool:
        return path.startswith(f"{self.top}/") and "/." not in path.removeprefix(self.top)


def build_tree(location: str, entries: Iterable[Entry]) -> Folder:
    """Arrange what `storage.walk` gives, in the order of the paths."""
    top = Folder(location.rstrip("/"))
    folders: dict[str, Folder | None] = {"": top}

    def folder_at(place: str) -> Folder | None:
        if place not in folders:
            above, _, name = place.rpartition("/")
            folders[place], key = None, nfc(name)
            if name not in _CLUTTER_FOLDERS and (parent := folder_at(above)):
                while key in parent.folders:
                    key += "/"  # names that differ only in their Unicode form stay apart
                folders[place] = parent.folders[key] = Folder(f"{top.path}/{place}", f"{place}/")
        return folders[place]

    previous, is_sorted = "", True
    for path, size, stamp in entries:
        previous, is_sorted = path, is_sorted and previous <= path
        place, _, name = path[len(top.path) + 1 :].rpartition("/")
        if name and (folder := folder_at(place)):
            if (composed := nfc(name)) != name:
                folder.aliases[composed] = len(folder.names)
            folder.names.append(name)
            folder.sizes.append(size)
            folder.stamps += stamp.encode()
            folder.ends.append(len(folder.stamps))
            folder.taken.append(False)
    # Sorting takes an object for each file, so it is left to the few stores that need it.
    return top if is_sorted else build_tree(location, sorted(f.entry for f in top.files_below()))


def lone_file(entry: Entry) -> File:
    """A file in a folder that lists nothing else."""
    return next(build_tree(posixpath.dirname(entry.path), [entry]).files())
