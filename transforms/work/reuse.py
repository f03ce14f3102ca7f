"""Check the records that a run plans to reuse, so that a damaged one can be made again."""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from soundshard import storage
from soundshard.configs.recipe import Compression
from soundshard.dataset.record import Record, to_records
from soundshard.dataset.records import framing
from soundshard.dataset.records.compression import decompressed
from soundshard.transforms.work.blocks import Block, BlockFile, DamagedWorkError, unique_name
from soundshard.transforms.work.job import Job
from soundshard.transforms.work.manifest import Batch
from soundshard.transforms.work.notes import Note
from soundshard.transforms.work.shuffle import Buckets

LIST_NAME = "reuse.jsonl"


class Want(NamedTuple):
    """An earlier record to reuse, and the row of this run that it belongs to."""

    offset: int
    split: str
    row: int
    line_start: int  # in the manifest
    line_end: int
    path: str  # these three differ from the record's if the corpus has moved
    source: str | None
    path_stamp_hash: int


class Wanted(msgspec.Struct):
    """The records to reuse from one published shard or spill file."""

    number: int
    path: str
    compression: Compression
    parts: list[tuple[Block, Block]]  # (a part of its index, the list of `Want` in that part)


def check_records(job: Job, wanted: Wanted) -> list[Batch]:
    """Pass the intact records on to the shuffle. Return the rows that must be decoded again."""
    note, to_decode = Note(), set()
    frames = _Frames(wanted)
    with (
        BlockFile(job.path("reused", unique_name(".index"))) as index,
        BlockFile(job.path("reused", unique_name(".inflated"))) as inflated,
    ):
        for part, wants in wanted.parts:
            records = {record.offset: record for record in to_records(part.table())}
            buckets = Buckets(job)
            for want in wants.load(list[Want]):
                record = for_row(records[want.offset], want)
                record.file = wanted.path
                if (data := frames.data_of(record)) is None:
                    note.remade.append(want.row)
                    to_decode.add(Batch(want.line_start, want.line_end, is_again=True))
                    continue
                if wanted.compression != "none":  # the writers need to read it by range
                    record.file, record.offset, _, _ = inflated.append(data, record.crc)
                buckets.add(want.split, record)
            note.pieces += buckets.save(index, is_reused=True)
    note.save(job, f"reused-{wanted.number}")
    return sorted(to_decode)


def for_row(record: Record, want: Want) -> Record:
    """A copy of an earlier record that refers to the row of this run."""
    return msgspec.structs.replace(
        record,
        row=want.row,
        path=want.path,
        source=want.source,
        path_stamp_hash=want.path_stamp_hash,
    )


class _Frames:
    """Reads a file once from start to end. Records must be requested in the file's order."""

    def __init__(self, wanted: Wanted) -> None:
        self._is_uncompressed = wanted.compression == "none"
        self._frames = self._read(wanted)
        self._frame = next(self._frames, None)

    def data_of(self, record: Record) -> bytes | None:
        """The record's bytes, or None if they are damaged or missing."""
        while self._frame and self._frame.offset < record.offset:
            self._frame = next(self._frames, None)
        if self._frame and (self._frame.offset, self._frame.crc) == (record.offset, record.crc):
            return self._frame.data
        if self._is_uncompressed:  # reading stops at the first damage; what lies beyond may be good
            with contextlib.suppress(DamagedWorkError):
                return Block(record.file, record.offset, record.length, record.crc).read()
        return None

    @staticmethod
    def _read(wanted: Wanted) -> Iterator[framing.Frame]:
        with (
            contextlib.suppress(FileNotFoundError, framing.DamagedRecordError),
            storage.reader(wanted.path) as file,
        ):
            yield from framing.read_frames(decompressed(file, wanted.compression))
