"""What became of some rows. Each step leaves notes, and the shuffle and publishing add them up.

Spill's notes travel by name, since only those of the attempt that succeeded may count. The others
say the same on every attempt, so they are found by listing, and need no way round a user's step.
"""

from collections.abc import Iterator
from typing import NamedTuple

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
    """Some of a bucket's references: a block that holds a list of `Record`."""

    split: str
    bucket: int
    is_reused: bool
    block: Block


class Dropped(msgspec.Struct, array_like=True, gc=False):
    """A row, or with `id` one clip of it, that gave no record."""

    row: int
    id: str
    drop: Drop
    path_stamp_hash: int | None = None  # these two as in a `Record`
    file_hash: int | None = None


class Note(msgspec.Struct, omit_defaults=True):
    pieces: list[BucketPart] = []
    schemas: dict[int, Schema] = {}
    dropped: list[Dropped] = []
    decoded: list[int] = []  # rows that were handed to a user's step
    remade: list[int] = []  # rows that were to be reused, but have a damaged record

    def save(self, job: Job, name: str | None = None) -> None:
        blocks.save(job.path(FOLDER, name or blocks.unique_name()), self)


class NoteTaker:
    """For the rows that pass through one step."""

    def __init__(self, job: Job) -> None:
        self._job, self._note = job, Note()

    def decoded(self, row: Row) -> None:
        """Only this tells a row that a user's step dropped from one that the runner lost."""
        self._note.decoded.append(row.number)
        self.flush(_MOST_IN_A_NOTE)

    def dropped(self, row: Row, clip_id: str, drop: Drop) -> None:
        self._note.dropped.append(
            Dropped(row.number, clip_id, drop, row.path_stamp_hash, row.file_hash)
        )
        self.flush(_MOST_IN_A_NOTE)

    def flush(self, at_least: int = 1) -> None:
        if len(self._note.decoded) + len(self._note.dropped) >= at_least:
            self._note.save(self._job)
            self._note = Note()


def all_notes(job: Job) -> Iterator[Note]:
    spilled = blocks.load(job.path(SPILLED), list[str])
    paths = [*spilled, *(entry.path for entry in storage.walk(job.path(FOLDER)))]
    return storage.map_near(job.work, lambda path: blocks.load(path, Note), paths)
