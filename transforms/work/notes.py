"""Notes: small files in which the steps report what became of rows.

The shuffle and the publishing step read all notes. The paths of the spill notes are passed through
Beam, because only those of a successful attempt may count. Other notes are the same on every
attempt, so they are found by listing their folder and need not pass through a user's step.
"""

from collections.abc import Iterator
from typing import NamedTuple, Self

import msgspec

from soundshard import storage
from soundshard.core.drops import Drop
from soundshard.core.row import Row
from soundshard.dataset.records.schema import Schema
from soundshard.transforms.work import blocks
from soundshard.transforms.work.blocks import Block
from soundshard.transforms.work.job import Job

FOLDER, SPILLED = "notes", "spilled"
_MOST_IN_A_NOTE = 2**14


class BucketPart(NamedTuple):
    """Some of a bucket's references to records: a block that holds a list of `Record`."""

    split: str
    bucket: int
    is_reused: bool
    block: Block


class Dropped(msgspec.Struct, array_like=True, gc=False):
    """A row, or one clip of it, that gave no record. `id` is that of the row or the clip."""

    row: int
    id: str
    drop: Drop
    path_stamp_hash: int | None = None  # these two as in a `Record`
    file_hash: int | None = None

    @classmethod
    def of(cls, row: Row, clip_id: str, drop: Drop) -> Self:
        return cls(row.number, clip_id, drop, row.path_stamp_hash, row.file_hash)


class Note(msgspec.Struct, omit_defaults=True):
    """One step's report on some rows: where their records are, or why they have none."""

    pieces: list[BucketPart] = []
    schemas: dict[int, Schema] = {}
    dropped: list[Dropped] = []
    decoded: list[int] = []  # rows that were handed to a user's step
    remade: list[int] = []  # rows that were to be reused, but have a damaged record

    def save(self, job: Job, name: str | None = None) -> None:
        blocks.save(job.path(FOLDER, name or blocks.unique_name()), self)


class NoteTaker:
    """Collects what happens to the rows in one step, and saves it as notes."""

    def __init__(self, job: Job) -> None:
        self._job, self._note = job, Note()

    def decoded(self, row: Row) -> None:
        """Note a decoded row, to tell one that a user's step drops from one that a runner loses."""
        self._note.decoded.append(row.number)
        self.flush(_MOST_IN_A_NOTE)

    def dropped(self, row: Row, clip_id: str, drop: Drop) -> None:
        self._note.dropped.append(Dropped.of(row, clip_id, drop))
        self.flush(_MOST_IN_A_NOTE)

    def flush(self, at_least: int = 1) -> None:
        """Save what has been collected, if it has at least this many entries."""
        if len(self._note.decoded) + len(self._note.dropped) >= at_least:
            self._note.save(self._job)
            self._note = Note()


def all_notes(job: Job) -> Iterator[Note]:
    spilled = blocks.load(job.path(SPILLED), list[str])
    paths = [*spilled, *(entry.path for entry in storage.walk(job.path(FOLDER)))]
    return storage.map_near(job.work, lambda path: blocks.load(path, Note), paths)
