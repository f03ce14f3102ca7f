"""`filter.duplicates: drop`: of the rows that decode to the same samples, keep one."""

import contextlib
import itertools
import sqlite3
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from soundshard.configs.errors import quoted
from soundshard.configs.recipe import is_training
from soundshard.transforms.drops import filtered
from soundshard.transforms.record import Record
from soundshard.transforms.work.job import Job
from soundshard.transforms.work.notes import Dropped

REASON = "duplicate"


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
    dropped: dict[int, Dropped] = {}
    with contextlib.closing(sqlite3.connect("")) as db:  # on disk: there may be millions
        db.execute(f"CREATE TABLE copies ({', '.join(_Copy._fields)})")
        insert = f"INSERT INTO copies VALUES ({', '.join('?' * len(_Copy._fields))})"
        db.executemany(insert, itertools.chain(_staying(job), movable))
        # Precomputed arrays have no digest.
        ordered = db.execute("SELECT * FROM copies WHERE digest != 0 ORDER BY 1, 2, 3, 4, 5")
        for _, copies in itertools.groupby(map(_Copy._make, ordered), lambda copy: copy.digest):
            kept, *others = copies
            for copy in others:
                if copy.row is None or copy.row == kept.row or copy.row in dropped:
                    continue
                if job.recipe(copy.split).filter.duplicates == "drop":
                    cause = f"It has the same samples as {quoted(kept.id)}, of {kept.split}."
                    drop = filtered(REASON, cause)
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
