"""Follow the files of one version while builds publish later ones.

A publication moves old files into the history and gives their names to new ones. So a reader tries
the place where it last saw a file, and checks what it gets. Only if that fails does it read
dataset.json again, to find the file by its hash.
"""

import contextlib
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple, cast

from soundshard import storage
from soundshard.core.errors import SoundshardError, UsageError
from soundshard.dataset import history
from soundshard.dataset.history import VersionGoneError
from soundshard.dataset.model import Dataset, File, open_dataset
from soundshard.storage.base import SeekableFile
from soundshard.storage.hashing import HashingReader


class DamagedFileError(SoundshardError):
    """A file of a dataset is missing or changed, and no publication is the cause."""


class Location(NamedTuple):
    """Where a file lies. A file that left and came back, as in a rollback, has a new location."""

    path: str
    since: int | None = None  # as in `File`; None in the history, where no name is used twice
    is_arriving: bool = False  # a build is moving it to its usual name, or has just done so


class VersionFileLocator:
    """Knows where the files of one version were last seen. Threads can share it, and it pickles."""

    def __init__(self, folder: str, version: int) -> None:
        self._folder, self._version = folder, version
        self._locations: dict[str, Location] = {}  # by hash; empty until a file is looked for

    def last_seen(self, file: File) -> Location:
        if location := self._locations.get(file.sha256):
            return location
        name = file.waiting or file.path
        is_in_history = name.startswith(f"{history.FOLDER}/")
        return Location(storage.join(self._folder, name), None if is_in_history else file.since)

    def look_up_again(self, file: File) -> Location:
        """Read dataset.json again. Raises VersionGoneError if no kept version has the file."""
        current = open_dataset(self._folder)
        locations = {
            sha256: Location(storage.join(self._folder, kept.path))
            for sha256, kept in current.kept_files.items()
            if kept.path
        }
        for each in current.all_files():
            if each.sha256 == file.sha256:
                path = each.location(self._folder)
            else:  # this saves a request for each file that waits
                path = storage.join(self._folder, each.waiting or each.path)
            locations[each.sha256] = Location(path, each.since, bool(each.waiting))
        if file.sha256 not in locations:
            raise VersionGoneError(self._folder, self._version)
        self._locations = locations
        return locations[file.sha256]

    def attempts(self, file: File) -> Iterator[Location]:
        """The locations to try. Ask for the next one only if the last one has failed.

        If they run out, the file is missing or damaged. That takes two failures in one location,
        because a build may replace a file by an identical one.
        """
        failures = 0
        while failures < 2:
            location = self.last_seen(file)
            yield location
            failures = failures + 1 if self.look_up_again(file) == location else 0


def open_file(folder: str, dataset: Dataset, name: str) -> BinaryIO:
    """Open a file other than a shard, such as the index, as this dataset's version has it."""
    while True:
        file = next((each for each in dataset.files if each.path == name), None)
        if file is None:
            raise _damaged(folder, name)
        try:
            return _open_and_follow(folder, VersionFileLocator(folder, dataset.version), file)
        except VersionGoneError:
            dataset = _reopened_version(folder, dataset)


def read_file(folder: str, dataset: Dataset, name: str) -> bytes:
    with open_file(folder, dataset, name) as file:
        return file.read()


def _reopened_version(folder: str, dataset: Dataset) -> Dataset:
    """A build may replace a version's index and lists of dropped rows, but never its shards."""

    def shard_hashes(each: Dataset) -> list[str]:
        return [shard.sha256 for split in each.splits.values() for shard in split.shards]

    with contextlib.suppress(UsageError):  # the folder holds another dataset, with fewer versions
        updated = history.open_version(folder, dataset.version)
        if updated.run != dataset.run and shard_hashes(updated) == shard_hashes(dataset):
            return updated
    raise VersionGoneError(folder, dataset.version)


def _open_and_follow(folder: str, locator: VersionFileLocator, file: File) -> BinaryIO:
    """An open file on a disk stays as it is. On a store, a read must go on in the file's copy."""
    reader = _open_checked(folder, locator, file)
    if storage.is_local(folder):
        return reader

    def read_at(position: int, wanted: int) -> bytes:
        nonlocal reader
        with contextlib.suppress(FileNotFoundError, storage.StorageError):
            reader.seek(position)
            return reader.read(wanted)
        reader = _open_checked(folder, locator, file)
        return read_at(position, wanted)

    return cast(BinaryIO, SeekableFile(file.bytes, read_at))


def _open_checked(folder: str, locator: VersionFileLocator, file: File) -> BinaryIO:
    error: SoundshardError = _damaged(folder, file.path)
    for location in locator.attempts(file):
        try:
            with contextlib.ExitStack() as closing:
                reader = closing.enter_context(storage.reader(location.path))
                if _is_expected(reader, location.path, file):
                    closing.pop_all()
                    reader.seek(0)
                    return reader
        except FileNotFoundError:
            continue
        except storage.StorageError as failure:
            error = failure
    raise error


def _is_expected(reader: BinaryIO, path: str, file: File) -> bool:
    """On a store, an unchanged stamp is proof. Otherwise the open file itself is hashed."""
    if reader.seek(0, 2) != file.bytes:
        return False
    if file.stamp and not storage.is_local(path):
        entry = storage.stat(path)
        if entry and entry.stamp == file.stamp:
            return True
    reader.seek(0)
    return HashingReader(reader).finish() == file.sha256


def _damaged(folder: str, name: str) -> DamagedFileError:
    return DamagedFileError(
        f"{storage.join(folder, name)} is missing or damaged. Build again to rewrite it."
    )
