"""Files in OUT that soundshard did not write are never touched, nor mixed with its own."""

import fnmatch
import posixpath
from collections import Counter
from collections.abc import Collection, Iterable

import pyarrow as pa

from soundshard import storage
from soundshard.core.errors import SoundshardError, UsageError, listed, quoted
from soundshard.dataset import interop, model
from soundshard.dataset.index import IndexFile
from soundshard.dataset.listings import read_lines
from soundshard.dataset.model import DATASET, FILTERED, INDEX, LABEL_MAP, MOMENTS, REJECTS
from soundshard.dataset.published import Published


def our_files(out: str, current: Published | None, rebuild: bool = True) -> set[str]:
    """The files in OUT that a run may replace. Without a sound dataset.json, the index tells."""
    if current:
        return {REJECTS, *(file.path for file in current.dataset.all_files())}
    shards = _shards_in_index(out)
    if not (shards and rebuild):
        model.read_dataset(out)  # says how it is damaged
    if shards and not rebuild:
        raise SoundshardError(f"{out} has lost its {DATASET}. {model.REMEDY}")
    if shards:
        folders = [one for one in storage.children(out).folders if "/vocabulary" in one[len(out) :]]
        vocabularies = (e.path[len(out) + 1 :] for one in folders for e in storage.walk(one))
        fixed = INDEX, FILTERED, REJECTS, LABEL_MAP, MOMENTS, *interop.FIXED_NAMES
        return {*fixed, *shards, *map(interop.offsets_name, shards), *vocabularies}
    try:  # failed runs write this file too, so only its content can vouch for it
        next(read_lines(storage.join(out, REJECTS)), None)
    except ValueError:
        raise _in_the_way(out, [REJECTS]) from None
    return {REJECTS}


def _shards_in_index(out: str) -> set[str]:
    try:
        with storage.reader(storage.join(out, INDEX)) as file:
            names = {shard for shard, _ in IndexFile(file).by_shard(["offset"])}
    except (OSError, ValueError, KeyError, TypeError, pa.ArrowException):
        return set()
    return set(filter(model.stays_inside, names))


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
        raise _in_the_way(out, foreign)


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


def _in_the_way(out: str, names: list[str]) -> SoundshardError:
    return SoundshardError(
        f"{out} holds files that soundshard did not write, and that it would replace or a reader "
        f"would take for its shards:\n{listed(names)}\n"
        "Move them away, or build into another folder."
    )
