"""The earlier versions of a dataset: which are kept, where their files lie, and how to open one.

dataset.json lists the kept versions, so one conditional write changes both the dataset and its
history. Files that only earlier versions need lie in `.soundshard/history`, named by their hashes.
"""

import bisect
import itertools
import os
from collections import Counter
from collections.abc import Collection, Iterable
from typing import Any

import msgspec

from soundshard import storage
from soundshard.core.errors import SoundshardError, UsageError, closest, listed, quoted
from soundshard.dataset.model import (
    DATASET,
    STATE_FOLDER,
    Dataset,
    File,
    KeptFile,
    Version,
    open_dataset,
    parse_dataset,
)

FOLDER = f"{STATE_FOLDER}/history"

VersionName = int | str  # a number, or a tag


class VersionGoneError(SoundshardError):
    """A version that was published is no longer kept."""

    def __init__(self, folder: str, version: int) -> None:
        super().__init__(
            f"Version {version} of {folder} is no longer kept. Open the dataset again for the "
            f"current one. To keep a version for good, tag it: soundshard tag {folder} NAME."
        )
        self.folder, self.version = folder, version

    def __reduce__(self) -> tuple[Any, ...]:
        return VersionGoneError, (self.folder, self.version)  # worker processes send it pickled


def history(out: str | os.PathLike[str]) -> list[Version]:
    """The versions that are kept, the oldest first."""
    folder = storage.absolute(out)
    return available_versions(folder, open_dataset(folder))


def available_versions(folder: str, current: Dataset) -> list[Version]:
    """Leaves out those whose files are missing, as in a copy made without the hidden folder."""
    kept = [file for file in current.kept_files.values() if file.path]
    present = stored_paths(folder) if kept else set()
    missing = [file for file in kept if file.path not in present]
    return [entry for entry in current.kept_versions if not _any_in_version(missing, entry.version)]


def stored_paths(folder: str) -> set[str]:
    """Every file in the history's folder, by its path in the dataset's."""
    entries = storage.walk(storage.join(folder, FOLDER), hidden=True)
    return {entry.path.removeprefix(f"{folder}/") for entry in entries}


def find_version(folder: str, current: Dataset, name: VersionName) -> Version:
    is_number = not isinstance(name, str) or name.isdecimal()
    for entry in current.kept_versions:
        if entry.version == int(name) if is_number else name in entry.tags:
            return entry
    if is_number and 0 < int(name) < current.version:
        raise VersionGoneError(folder, int(name))
    tags = [tag for entry in current.kept_versions for tag in entry.tags]
    asked = f"version {name}" if is_number else f"tag {quoted(str(name))}"
    raise UsageError(
        f"{folder} has no {asked}.{closest(str(name), tags)} Its versions are:\n"
        + describe_versions(current)
    )


def describe_versions(current: Dataset) -> str:
    """For a message: a line for each version, the newest first."""
    lines = [
        ", ".join([f"{entry.version}: {entry.created}", *map(quoted, entry.tags)])
        for entry in reversed(current.kept_versions)
    ]
    return listed(lines)


def open_version(folder: str, name: VersionName | None = None) -> Dataset:
    """dataset.json of the version with this number or tag, or else of the current one."""
    current = open_dataset(folder)
    if name is None:
        return current
    return version_of(folder, current, find_version(folder, current, name))


def version_of(folder: str, current: Dataset, entry: Version) -> Dataset:
    """The files of an earlier version have `waiting` set to where they lie at this moment."""
    if entry.version == current.version:
        return current
    path = storage.join(folder, current.kept_files[entry.json_sha256 or ""].path or DATASET)
    data = storage.read_if_present(path)
    if data is None:
        raise VersionGoneError(folder, entry.version)
    dataset = parse_dataset(data, path)
    dataset.history = [entry]
    locations = _Locations(folder, current)
    for file in dataset.all_files():
        location = locations.of(file)
        if location is None:
            raise VersionGoneError(folder, entry.version)
        file.waiting, file.stamp = location.removeprefix(f"{folder}/"), None
    return dataset


class _Locations:
    """Finds files by their hashes, among the current version's and then in the history."""

    def __init__(self, folder: str, current: Dataset) -> None:
        self._folder, self._kept = folder, current.kept_files
        self._current = {file.sha256: file for file in current.all_files()}

    def of(self, file: File) -> str | None:
        if same := self._current.get(file.sha256):
            return same.location(self._folder)
        kept = self._kept.get(file.sha256)
        return storage.join(self._folder, kept.path) if kept and kept.path else None


def versions_to_keep(
    earlier: list[Version], files: Collection[KeptFile], dataset_bytes: int, count: int | None
) -> list[Version]:
    """Of the `earlier` versions, the tagged ones and the newest `count`.

    With no count: the tagged ones, the previous one, and older ones for as long as they take less
    room together than the dataset. `files` are those that the current version does not have.
    """
    numbers = [entry.version for entry in earlier]
    newest_first = numbers[::-1]
    kept = {entry.version for entry in earlier if entry.tags}
    kept.update(newest_first[: 1 if count is None else count])
    if count is None:
        # Going back in time, a file takes room from the newest version that needs it.
        room: Counter[int | None] = Counter()
        kept_anyway = sorted(kept)
        for file in files:
            if _newest_within(file.spans, kept_anyway) is None:
                room[_newest_within(file.spans, numbers)] += file.bytes
        totals = itertools.accumulate(room[number] for number in newest_first)
        kept.update(
            n for n, total in zip(newest_first, totals, strict=True) if total < dataset_bytes
        )
    return [entry for entry in earlier if entry.version in kept]


def files_for(versions: list[Version], files: dict[str, KeptFile]) -> dict[str, KeptFile]:
    """The files that these versions need, without the spans that no longer matter."""
    numbers = [entry.version for entry in versions]
    needed = {}
    for sha256, file in files.items():
        spans = [span for span in file.spans if _newest_within([span], numbers)]
        if spans:
            needed[sha256] = msgspec.structs.replace(file, spans=spans)
    return needed


def _newest_within(spans: Iterable[tuple[int, int]], numbers: list[int]) -> int | None:
    """The highest of these ascending version numbers that lies in any of the spans."""
    found = []
    for first, last in spans:
        position = bisect.bisect_right(numbers, last)
        if position and numbers[position - 1] >= first:
            found.append(numbers[position - 1])
    return max(found, default=None)


def _any_in_version(files: Iterable[KeptFile], version: int) -> bool:
    return any(file.is_in_version(version) for file in files)
