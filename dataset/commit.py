"""Replace one dataset by the next in a single write, and then move its files into place.

The new dataset.json says where each new file waits, so readers find a whole dataset at every
moment. All old files go before any new one comes, so that one who globs sees no mixture.
"""

import contextlib
import os
from collections.abc import Iterable
from pathlib import Path

import msgspec

from soundshard import storage
from soundshard.core.errors import SoundshardError
from soundshard.dataset.model import DATASET, STATE_FOLDER, Dataset, File
from soundshard.dataset.published import Published, published_in
from soundshard.storage.ahead import map_ahead
from soundshard.storage.intact import force_to_disk, stamp_of


class VanishedError(SoundshardError):
    pass


def current_stamp(out: str) -> str | None:
    entry = storage.stat(storage.join(out, DATASET))
    return entry.stamp if entry else None


def commit(out: str, dataset: Dataset, expected: str | None) -> str | None:
    """Gives dataset.json's new stamp, or None if its old one is no longer `expected`."""
    new = [file for file in dataset.all_files() if file.waiting]
    waiting = _still_waiting(out, new)
    for file in new:
        if file.path not in waiting:
            raise _vanished(file)
    paths = [storage.join(out, file.waiting or "") for file in new]
    list(map_ahead(force_to_disk, [*paths, *set(map(os.path.dirname, paths))]))
    return _save(out, dataset, expected)


def move_into_place(out: str, dataset: Dataset, stamp: str) -> None:
    """Only for the attempt that committed, or for a later run."""
    files = {file.path: file for file in dataset.all_files()}
    arriving = _still_waiting(out, files.values())
    _remove(out, (name for name in dataset.replaces if name in arriving or name not in files))
    moves = [(storage.join(out, files[n].waiting or ""), storage.join(out, n)) for n in arriving]
    list(storage.map_near(out, lambda move: storage.move(*move), moves))

    in_place = _entries(out, [path for path, file in files.items() if file.waiting])
    for folder in {os.path.dirname(entry.path) for entry in in_place.values()}:
        force_to_disk(folder)
    lost = [f for f in files.values() if f.waiting and not _is_whole(in_place.get(f.path), f)]
    for file in files.values():
        if file.path in arriving and file.path in in_place:  # the next run hashes any other
            file.stamp = stamp_of(in_place[file.path])
        file.waiting = None
    if lost:
        raise _vanished(lost[0])
    _save(out, msgspec.structs.replace(dataset, replaces=[]), stamp)


def stand_in(out: str, dataset: Dataset) -> None:
    """For an attempt that did not commit, and cannot know whether the one that did still lives.

    It puts every file in place, but deletes nothing that the other may yet need or bring.
    """

    def copy(file: File) -> None:
        target = storage.join(out, file.path)
        with contextlib.suppress(FileNotFoundError):  # the other has moved it
            storage.copy(storage.join(out, file.waiting or ""), target)
        if not _is_whole(storage.stat(target), file):
            raise _vanished(file)

    _remove(out, set(dataset.replaces).difference(file.path for file in dataset.all_files()))
    list(storage.map_near(out, copy, [file for file in dataset.all_files() if file.waiting]))


def finish_earlier(out: str) -> tuple[Published | None, bool]:
    """The dataset in OUT, and whether a run was cut off in publishing it. If so, this finishes."""
    storage.delete(list(map(str, _half_written(out))))
    current = published_in(out)
    if current is None or current.dataset.is_in_place:
        return current, False
    with contextlib.suppress(VanishedError):  # this build will make it again
        move_into_place(out, current.dataset, current_stamp(out) or "")
    return current, True


def _half_written(out: str) -> list[Path]:
    """What kills have left, but for that in work folders, which go whole."""
    folders = [out, storage.join(out, STATE_FOLDER)] if storage.is_local(out) else []
    return [path for folder in folders for path in Path(folder).glob(f".{'?' * 16}.partial")]


def _still_waiting(out: str, files: Iterable[File]) -> set[str]:
    by_name = {file.waiting: file for file in files if file.waiting}
    found = _entries(out, by_name)
    return {file.path for name, file in by_name.items() if _is_whole(found.get(name), file)}


def _entries(out: str, names: Iterable[str]) -> dict[str, storage.Entry]:
    """By listing folders, which on a store takes a request for a thousand files."""
    folders = {os.path.dirname(storage.join(out, name)) for name in names}
    entries = (entry for folder in folders for entry in storage.children(folder).files)
    return {entry.path.removeprefix(f"{out}/"): entry for entry in entries}


def _save(out: str, dataset: Dataset, expected: str | None) -> str | None:
    path = storage.join(out, DATASET)
    stamp = storage.swap(path, dataset.to_json(), expected)
    if stamp:
        force_to_disk(path)
        force_to_disk(out)
    return stamp


def _remove(out: str, names: Iterable[str]) -> None:
    names = list(names)
    storage.delete([storage.join(out, name) for name in names])
    if storage.is_local(out):
        folders = {name[:at] for name in names for at, char in enumerate(name) if char == "/"}
        for folder in sorted(folders, reverse=True):
            with contextlib.suppress(OSError):  # it is not empty
                os.rmdir(os.path.join(out, folder))


def _is_whole(entry: storage.Entry | None, file: File) -> bool:
    return entry is not None and entry.size == file.bytes


def _vanished(file: File) -> VanishedError:
    return VanishedError(f"{file.path} vanished while it was being published. Run again.")
