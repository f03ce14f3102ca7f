"""Count the records that one version adds, changes and removes, reading only shards that differ."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from soundshard.dataset.index import IndexFile
from soundshard.dataset.model import Dataset, Split, Version
from soundshard.dataset.record import Table

_EXAMPLES = 3

Hashes = NDArray[np.int64]


@dataclass
class Changes:
    """What happened to the records of one split. The examples are ids."""

    added: int = 0
    changed: int = 0
    removed: int = 0
    changed_examples: list[str] = field(default_factory=list)
    removed_examples: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Indexed:
    """A version's splits, and a way to open its index, which gives None if that is damaged."""

    splits: Mapping[str, Split]
    open_index: Callable[[], IndexFile | None]

    def shards_not_in(self, other: "Indexed") -> dict[str, str]:
        """The split of each shard that `other` lacks, by the shard's path."""
        theirs = {(name, s.sha256) for name, split in other.splits.items() for s in split.shards}
        return {
            shard.path: name
            for name, split in self.splits.items()
            for shard in split.shards
            if (name, shard.sha256) not in theirs
        }

    def tables(self, shards: Mapping[str, str]) -> Iterator[tuple[str, Table]]:
        """The index of these shards, part by part, each with its split."""
        if shards and (index := self.open_index()):
            for path, table in index.by_shard(["id", "length", "crc"]):
                if path in shards:
                    yield shards[path], table


def count_changes(old: Indexed, new: Indexed, with_examples: bool) -> dict[str, Changes]:
    """By split. A record has changed if its bytes have."""
    old_shards = old.shards_not_in(new)
    before, after = _hashes(old, old_shards), _hashes(new, new.shards_not_in(old))
    nothing = np.empty((2, 0), np.int64)
    changes, removed_ids, changed_ids = {}, {}, {}
    for split in sorted({*before, *after}):
        old_ids, old_contents = before.get(split, nothing)
        new_ids, new_contents = after.get(split, nothing)
        common, in_old, in_new = np.intersect1d(old_ids, new_ids, return_indices=True)
        changed = common[old_contents[in_old] != new_contents[in_new]]
        removed = np.delete(old_ids, in_old)
        changes[split] = Changes(len(new_ids) - len(common), len(changed), len(removed))
        removed_ids[split] = set(removed[:_EXAMPLES].tolist())
        changed_ids[split] = set(changed[:_EXAMPLES].tolist())

    for split, table in old.tables(old_shards) if with_examples else ():
        for record_id in table["id"].to_pylist():
            if hash(record_id) in removed_ids[split]:
                changes[split].removed_examples.append(record_id)
            elif hash(record_id) in changed_ids[split]:
                changes[split].changed_examples.append(record_id)
    return changes


def new_version(number: int, dataset: Dataset, changes: Mapping[str, Changes]) -> Version:
    """The entry for the history of a dataset that makes these changes."""
    return Version(
        version=number,
        created=dataset.created,
        records=sum(split.records for split in dataset.splits.values()),
        added=sum(change.added for change in changes.values()),
        changed=sum(change.changed for change in changes.values()),
        removed=sum(change.removed for change in changes.values()),
    )


def _hashes(version: Indexed, shards: Mapping[str, str]) -> dict[str, Hashes]:
    """For each split two rows: a hash of each record's id, and one of its bytes."""
    parts: dict[str, list[Hashes]] = {}
    for split, table in version.tables(shards):
        ids = np.fromiter(map(hash, table["id"].to_pylist()), np.int64)
        contents = np.array(table["length"], np.int64) << 32 | np.array(table["crc"], np.int64)
        parts.setdefault(split, []).append(np.stack([ids, contents]))
    return {split: np.concatenate(own, axis=1) for split, own in parts.items()}
