"""Replace one dataset by the next in a single write, and then move its files into place.

The new dataset.json says where each new file waits, so our readers find a whole dataset at every
moment. All old files go before any new one comes, so a reader that globs sees no mixture.
"""

import contextlib
import os
from collections.abc import Callable, Iterable
from pathlib import Path

from soundshard import storage
from soundshard.core.errors import SoundshardError
from soundshard.dataset import history, ownership
from soundshard.dataset.model import BACKUP, DATASET, STATE_FOLDER, Dataset, File, open_dataset
from soundshard.dataset.published import Published, published_in
from soundshard.storage.ahead import map_ahead
from soundshard.storage.intact import force_to_disk, sha256_of, stamp_of

_START_OF_DATASET_JSON = b'{\n  "format_version": '


class VanishedError(SoundshardError):
    """A new file was lost before it reached its place."""


def current_stamp(out: str) -> str | None:
    entry = storage.stat(storage.join(out, DATASET))
    return entry.stamp if entry else None


def commit(out: str, dataset: Dataset, old: list[File], expected: str | None) -> str | None:
    """Gives dataset.json's new stamp, or None if its old one is no longer `expected`.

    `old` are the files in `out` that soundshard wrote. Those that `dataset` lacks are to go.
    """
    new = [file for file in dataset.all_files() if file.waiting]
    waiting = _still_waiting(out, new)
    for file in new:
        if file.path not in waiting:
            raise _vanished(file)
    paths = [storage.join(out, file.waiting or "") for file in new]
    list(map_ahead(force_to_disk, [*paths, *set(map(os.path.dirname, paths))]))

    staying = {file.path for file in dataset.all_files() if not file.waiting}
    leaving = [file for file in old if file.path not in staying]
    found = _entries(out, [file.path for file in leaving])
    dataset.outgoing = [
        File(path=file.path, bytes=file.bytes, sha256=file.sha256, stamp=found[file.path].stamp)
        for file in leaving
        if file.path in found
    ]
    dataset.replaces = sorted(file.path for file in dataset.outgoing)
    return _save(out, dataset, expected)


def move_into_place(out: str, dataset: Dataset, stamp: str) -> None:
    """Only for the attempt that committed, or for a later run."""
    files = {file.path: file for file in dataset.all_files()}
    arriving = _still_waiting(out, files.values())
    present = _entries(out, [*dataset.replaces, *arriving])
    leaving = [name for name in dataset.replaces if name in arriving or name not in files]
    old = _still_old(dataset, {name: present[name] for name in leaving if name in present})
    # After a kill, somebody may have saved a file under a name that was free for a while.
    taken = [name for name in sorted(arriving - old) if name in present]
    if foreign := [name for name in taken if sha256_of(present[name].path) != files[name].sha256]:
        raise ownership.in_the_way(out, foreign)

    _remove(out, old)
    moves = [(storage.join(out, files[n].waiting or ""), storage.join(out, n)) for n in arriving]
    list(storage.map_near(out, lambda move: storage.move(*move), moves))

    in_place = _entries(out, [path for path, file in files.items() if file.waiting])
    for folder in {os.path.dirname(entry.path) for entry in in_place.values()}:
        force_to_disk(folder)
    lost = [f for f in files.values() if f.waiting and not _is_whole(in_place.get(f.path), f)]
    # Only files that were moved just now get a stamp. The next run hashes any other.
    stamps = {path: stamp_of(in_place[path]) for path in arriving if path in in_place}

    def mark_as_in_place(saved: Dataset) -> None:
        if saved.run == dataset.run:
            for file in saved.all_files():
                file.stamp, file.waiting = stamps.get(file.path, file.stamp), None
            saved.replaces, saved.outgoing = [], []

    mark_as_in_place(dataset)
    if lost:
        raise _vanished(lost[0])
    if not _save(out, dataset, stamp):  # a tag was set meanwhile
        update(out, mark_as_in_place)


def copy_into_place(out: str, dataset: Dataset, staging: str) -> None:
    """For an attempt that did not commit, and cannot know whether the one that did still lives.

    It must not delete under a name that the other attempt may be filling. So it adds the new files
    only if no old one has such a name. Otherwise the submitter or the next run finishes the move.
    """
    files = {file.path: file for file in dataset.all_files()}
    arriving = _still_waiting(out, files.values())
    present = _entries(out, [*dataset.replaces, *arriving])
    if not arriving.isdisjoint(present):
        return
    unused = {n: present[n] for n in dataset.replaces if n in present and n not in files}
    _remove(out, _still_old(dataset, unused))

    def copy(file: File) -> None:
        # Copied beside the others first, so that a kill leaves no partial file in OUT itself.
        duplicate = storage.join(staging, os.urandom(8).hex())
        with contextlib.suppress(FileNotFoundError):  # the other attempt has moved it
            storage.copy(storage.join(out, file.waiting or ""), duplicate)
            storage.move(duplicate, storage.join(out, file.path))

    list(storage.map_near(out, copy, [files[name] for name in arriving]))


def finish_earlier(out: str) -> tuple[Published | None, bool]:
    """The dataset in OUT, and whether a run was cut off in publishing it. If so, this finishes."""
    storage.delete(_half_written(out))
    current = published_in(out)
    if current is None or current.dataset.is_in_place:
        return current, False
    # Read again after its stamp, or a tag that is set between the two reads would be lost.
    stamp, dataset = current_stamp(out), open_dataset(out)
    with contextlib.suppress(VanishedError):  # this build will make it again
        move_into_place(out, dataset, stamp or "")
    return Published(out, dataset), True


def update(out: str, change: Callable[[Dataset], None]) -> None:
    """Change dataset.json in place. If another writer comes between, change what that one wrote."""
    while True:
        stamp, dataset = current_stamp(out), open_dataset(out)
        change(dataset)
        if _save(out, dataset, stamp):
            return


def unused_history(out: str, dataset: Dataset) -> set[str]:
    """The files in the history's folder that no kept version needs."""
    return history.stored_paths(out) - {file.path for file in dataset.kept_files.values()}


def delete_history(out: str, names: Iterable[str]) -> None:
    _remove(out, filter(ownership.is_saved_for_history, names))


def _still_old(dataset: Dataset, present: dict[str, storage.Entry]) -> set[str]:
    """Which of these files are the ones that the commit replaced, and not newcomers."""
    outgoing = {file.path: file for file in dataset.outgoing}

    def is_old(name: str) -> bool:
        old = outgoing.get(name)
        if old is None:  # an earlier release listed only the names
            return True
        return present[name].stamp == old.stamp or sha256_of(present[name].path) == old.sha256

    return set(filter(is_old, present))


def _half_written(out: str) -> list[str]:
    """What a kill has left of a new dataset.json, of its backup, or of a claim."""
    if not storage.is_local(out):
        return []
    pattern = f".{'[0-9a-f]' * 16}.partial"
    found = list(Path(out, STATE_FOLDER).glob(pattern))
    for path in filter(Path.is_file, Path(out).glob(pattern)):
        with path.open("rb") as file:
            if file.read(len(_START_OF_DATASET_JSON)) == _START_OF_DATASET_JSON:
                found.append(path)
    return [str(path) for path in found]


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
    path, content = storage.join(out, DATASET), dataset.to_json()
    stamp = storage.swap(path, content, expected)
    if stamp:
        force_to_disk(path)
        force_to_disk(out)
        if dataset.is_in_place:
            storage.write(storage.join(out, BACKUP), content)
    return stamp


def _remove(out: str, names: Iterable[str]) -> None:
    """Delete files, and the folders that this leaves empty."""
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
