"""Compare two datasets record by record, from their indexes alone."""

import os
from dataclasses import dataclass

from soundshard import storage
from soundshard.dataset.index import read_index
from soundshard.dataset.model import open_dataset

Key = tuple[str, str]  # split and id


@dataclass(frozen=True)
class Difference:
    added: list[Key]
    removed: list[Key]
    changed: list[Key]
    unchanged: int


def diff(old: str | os.PathLike[str], new: str | os.PathLike[str]) -> Difference:
    """A record has changed if its bytes have. Order, sharding and compression do not count."""
    before, after = _checksums(old), _checksums(new)
    common = before.keys() & after.keys()
    changed = sorted(key for key in common if before[key] != after[key])
    return Difference(
        sorted(after.keys() - common),
        sorted(before.keys() - common),
        changed,
        len(common) - len(changed),
    )


def _checksums(out: str | os.PathLike[str]) -> dict[Key, tuple[int, int]]:
    folder = storage.absolute(out)
    names = ("split", "id", "length", "crc")
    columns = map(read_index(folder, open_dataset(folder), names).column, names)
    return {(split, name): (length, crc) for split, name, length, crc in zip(*columns, strict=True)}
