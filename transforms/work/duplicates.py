"""`filter.duplicates: drop`: of the rows that decode to the same samples, keep one."""

import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from soundshard.configs.recipe import is_training
from soundshard.core.drops import DUPLICATE, filtered
from soundshard.core.errors import quoted
from soundshard.dataset.record import Record
from soundshard.transforms.work.job import Job
from soundshard.transforms.work.lookup import Lookup
from soundshard.transforms.work.notes import Dropped


class _Copy(NamedTuple):
    """A record. Of those with one digest, the least is of the row to keep."""

    digest: int
    precedence: int
    is_movable: bool  # not in a shard that stays as it is
    split: str
    id: str
    row: int | None = None
    stamp: int | None = None
    file_hash: int | None = None


def find_duplicates(job: Job, records: Iterable[tuple[str, Record]]) -> list[Dropped]:
    """The rows to take out of `records`, which are all that are on their way into shards."""
    movable = (
        _Copy(r.audio_digest, precedence(split), True, split, r.id, r.row, r.stamp, r.file_hash)
        for split, r in records
    )
    copies, dropped = Lookup(_Copy), dict[int, Dropped]()
    for copy in itertools.chain(_staying(job), movable):
        copies.add(copy.digest, copy)
    for digest in filter(None, copies.repeated_keys()):  # precomputed arrays have none
        kept, *others = sorted(copies[digest], key=lambda copy: copy[:5])
        for copy in others:
            if copy.row is None or copy.row == kept.row or copy.row in dropped:
                continue
            if job.recipe(copy.split).filter.duplicates == "drop":
                drop = filtered(
                    DUPLICATE, f"It has the same samples as {quoted(kept.id)}, of {kept.split}."
                )
                dropped[copy.row] = Dropped(copy.row, copy.id, drop, copy.stamp, copy.file_hash)
    return list(dropped.values())


def precedence(split: str) -> int:
    """The lowest wins. A test set keeps its clips, so that its results stay comparable."""
    return 2 if is_training(split) else 0 if split.casefold().startswith("test") else 1


def _staying(job: Job) -> Iterator[_Copy]:
    shards = [split.published[n] for split in job.plan.splits.values() for n in split.kept]
    shards += itertools.chain(*job.plan.kept_splits.values())
    for shard, table in job.tables(shards):
        columns = table["audio_digest"].to_pylist(), table["id"].to_pylist()
        for digest, record_id in zip(*columns, strict=True):
            yield _Copy(digest, precedence(shard.split), False, shard.split, record_id)
