"""Files in OUT that soundshard did not write are never touched, nor mixed with its own.

A file is ours because dataset.json lists it, or because its content proves it. Its name proves
nothing, except inside `.soundshard`, where we make up names that nobody else would choose.
"""

import contextlib
import fnmatch
import posixpath
import re
from collections import Counter
from collections.abc import Collection, Iterable

from soundshard import storage
from soundshard.core.errors import SoundshardError, UsageError, listed, quoted
from soundshard.dataset import history, model
from soundshard.dataset.listings import read_lines
from soundshard.dataset.model import BACKUP, DATASET, REJECTS, DamagedDatasetError, File
from soundshard.dataset.published import Published
from soundshard.storage.intact import sha256_of, stamp_if_intact

_RUN = re.compile(r"\d{8}-\d{6}-[0-9a-f]{8}")
_SAVED = re.compile(
    rf"{re.escape(history.FOLDER)}/[0-9a-f]{{16}}/([0-9a-f]{{64}}|\.[0-9a-f]{{16}}\.partial)"
)


def our_files(out: str, current: Published | None) -> list[File]:
    """The files in OUT that a run may replace."""
    files = current.dataset.all_files() if current else []
    if not any(file.path == REJECTS for file in files) and holds_our_rejects(out, current):
        path = storage.join(out, REJECTS)
        files.append(File(path=REJECTS, bytes=0, sha256=sha256_of(path)))
    return files


def holds_our_rejects(out: str, current: Published | None = None) -> bool:
    """A first build that fails writes rejects.jsonl, and no dataset.json that would list it."""
    path = storage.join(out, REJECTS)
    if current and current.dataset.is_of_first_release:  # which wrote it and did not list it
        return storage.stat(path) is not None
    try:
        return sum(1 for _ in read_lines(path)) > 0
    except ValueError:
        return False


def from_backup(out: str) -> Published | None:
    """The dataset as the copy of dataset.json describes it, if any of its files is still there."""
    with contextlib.suppress(DamagedDatasetError):
        if data := storage.read_if_present(storage.join(out, BACKUP)):
            dataset = model.parse_dataset(data, BACKUP)
            if any(storage.stat(storage.join(out, file.path)) for file in dataset.all_files()):
                return Published(out, dataset)
    return None


def recover(out: str, rebuild: bool) -> Published | None:
    """For a folder with no sound dataset.json: the dataset that --rebuild replaces, if any."""
    backup = from_backup(out)
    if backup is None:
        try:
            model.read_dataset(out)
        except DamagedDatasetError as error:
            if not rebuild:
                raise
            raise SoundshardError(
                f"{out} has a damaged {DATASET} and no copy of it, so soundshard cannot tell which "
                "files there it wrote. Build into another folder."
            ) from error
        return None
    if not rebuild:
        model.read_dataset(out)  # says how it is damaged
        raise SoundshardError(f"{out} has lost its {DATASET}. {model.REMEDY}")

    # Whoever removed dataset.json may have put other files under the names that it listed.
    paths = {storage.join(out, file.path): file for file in backup.dataset.all_files()}
    changed = [p for p, file in paths.items() if storage.stat(p) and not stamp_if_intact(p, file)]
    if changed:
        raise in_the_way(out, [paths[path].path for path in changed])
    return backup


def is_run_folder(path: str) -> bool:
    return bool(_RUN.fullmatch(posixpath.basename(path)))


def is_saved_for_history(name: str) -> bool:
    return bool(_SAVED.fullmatch(name))


def check_distinct(names: Iterable[str]) -> None:
    for name, times in Counter([*names, DATASET]).most_common(1):
        if times > 1:
            raise UsageError(
                f"More than one file would be called {quoted(name)}. "
                "Put {split} and {index} in shards.name."
            )


def check_free(
    out: str, names: Iterable[str], ours: Collection[str], patterns: Iterable[str] = ()
) -> None:
    if foreign := foreign_files(out, names, ours, patterns):
        raise in_the_way(out, foreign)


def foreign_files(
    out: str, names: Iterable[str], ours: Collection[str], patterns: Iterable[str]
) -> list[str]:
    """What is in OUT under one of these names or patterns, and is not ours."""
    wanted, patterns = set(names).difference(ours), list(patterns)
    foreign = []
    for folder in sorted({posixpath.dirname(name) for name in (*wanted, *patterns)}):
        if folder and storage.stat(storage.join(out, folder)):
            foreign.append(folder)  # a file where a folder must go
        listing = storage.children(storage.join(out, folder).rstrip("/"))
        for path in (*listing.folders, *(entry.path for entry in listing.files)):
            name = posixpath.join(folder, posixpath.basename(path))
            matches = (fnmatch.fnmatchcase(name, pattern) for pattern in patterns)
            if name in wanted or (name not in ours and any(matches)):
                foreign.append(name)
    return foreign


def in_the_way(out: str, names: list[str]) -> SoundshardError:
    return SoundshardError(
        f"{out} holds files that soundshard did not write or has no record of. It would "
        f"replace them, or a reader would take them for its shards:\n{listed(names)}\n"
        "Move them away, or build into another folder."
    )
