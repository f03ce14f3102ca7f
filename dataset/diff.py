"""Compare two datasets or versions record by record, from their indexes alone."""

import os
from dataclasses import dataclass

from soundshard import storage
from soundshard.core.errors import UsageError
from soundshard.dataset.history import VersionName, history, open_version
from soundshard.dataset.index import read_index
from soundshard.dataset.model import Dataset

Key = tuple[str, str]  # split and id


@dataclass(frozen=True)
class Difference:
    """The records that differ, each as its split and its id."""

    added: list[Key]
    removed: list[Key]
    changed: list[Key]
    unchanged: int


def diff(
    old: str | os.PathLike[str],
    new: str | os.PathLike[str] | None = None,
    *,
    from_version: VersionName | None = None,
    to_version: VersionName | None = None,
) -> Difference:
    """Compare two datasets, or without `new` two versions of one: by default, its last two.

    A record has changed if its bytes have. Order, sharding and compression do not count.
    """
    old_folder = storage.absolute(old)
    new_folder = old_folder if new is None else storage.absolute(new)
    newer = open_version(new_folder, to_version)
    if new is None and from_version is None:
        from_version = _version_before(old_folder, newer.version)
    before = _checksums(old_folder, open_version(old_folder, from_version))
    after = _checksums(new_folder, newer)
    common = before.keys() & after.keys()
    changed = sorted(key for key in common if before[key] != after[key])
    return Difference(
        sorted(after.keys() - common),
        sorted(before.keys() - common),
        changed,
        len(common) - len(changed),
    )


def _version_before(folder: str, version: int) -> int:
    earlier = [entry.version for entry in history(folder) if entry.version < version]
    if not earlier:
        raise UsageError(
            f"{folder} keeps no version before {version}. Name another dataset to compare it with."
        )
    return earlier[-1]


def _checksums(folder: str, dataset: Dataset) -> dict[Key, tuple[int, int]]:
    names = ("split", "id", "length", "crc")
    columns = map(read_index(folder, dataset, names).column, names)
    return {(split, name): (length, crc) for split, name, length, crc in zip(*columns, strict=True)}
