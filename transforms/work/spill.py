"""Append records to work files, each closed with an index from which a later run can resume."""

import contextlib
import time
from collections import defaultdict
from collections.abc import Iterator
from typing import BinaryIO, Self

import msgspec
import xxhash

from soundshard.transforms import storage
from soundshard.transforms.encode import Encoded
from soundshard.transforms.records import framing
from soundshard.transforms.records.schema import Schema
from soundshard.transforms.work.job import Job
from soundshard.transforms.work.lanes import Lane, Lanes
from soundshard.transforms.work.references import Record, Spilled, unique_name

RECORDS_SUFFIX, INDEX_SUFFIX = ".records", ".index"

# A kill loses what is in the open files, and no more.
MAX_SECONDS = 20
MAX_BYTES = 256 * 2**20


class WorkIndex(msgspec.Struct):
    rows: list[list[Record]]  # only those whose records are all in this file
    schemas: dict[int, Schema]

    def to_bytes(self) -> bytes:
        body = msgspec.msgpack.encode(self)
        return xxhash.xxh3_64_digest(body) + body

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        """A damaged index, or another release's, is an empty one: its rows are made again."""
        digest, body = data[:8], data[8:]
        with contextlib.suppress(msgspec.DecodeError):
            if xxhash.xxh3_64_digest(body) == digest:
                return msgspec.msgpack.decode(body, type=cls)
        return cls([], {})


class Spill:
    """Both calls return the references that have become safe to use, by split."""

    def __init__(self, job: Job) -> None:
        self._work, self._lanes = job.work, Lanes(job)
        self._files: dict[Lane, _WorkFile] = {}
        self._current: _WorkFile | None = None
        self._deadline, self._size = 0.0, 0

    def add(self, clip: Encoded) -> list[tuple[str, Spilled]]:
        closed = []
        if self._current is None or clip.row != self._current.row:
            if self._size >= MAX_BYTES or time.monotonic() >= self._deadline:
                closed = self.close()
                self._deadline = time.monotonic() + MAX_SECONDS
            self._current = self._file_for(clip)
        self._size += self._current.append(clip)
        return closed

    def close(self) -> list[tuple[str, Spilled]]:
        files, self._files, self._current, self._size = self._files, {}, None, 0
        return [spilled for file in files.values() for spilled in file.close()]

    def _file_for(self, clip: Encoded) -> "_WorkFile":
        lane = self._lanes.lane_of(clip.split, clip.records[0][0].id)
        if lane not in self._files:
            self._files[lane] = _WorkFile(self._work, lane.folder)
        return self._files[lane]


class _WorkFile:
    def __init__(self, work: str, folder: str) -> None:
        self._work = work
        self._name = storage.join(folder, unique_name(""))
        self._closing = contextlib.ExitStack()
        self._writer: BinaryIO = self._closing.enter_context(
            storage.create(self._path(RECORDS_SUFFIX))
        )
        self._size = 0
        self._splits: dict[str, list[Record]] = defaultdict(list)
        self._index = WorkIndex([], {})
        self.row = -1
        self._row_records: list[Record] = []
        self._row_clips = 0

    def append(self, clip: Encoded) -> int:
        """Returns the number of bytes written."""
        if clip.row != self.row:
            self.row, self._row_records, self._row_clips = clip.row, [], 0
        before = self._size
        try:
            for record, data in clip.records:
                self._writer.writelines(framing.frame(data, record.crc))
                record.offset = self._size
                self._size += record.length + framing.OVERHEAD
                self._splits[clip.split].append(record)
                self._row_records.append(record)
        except OSError:
            with self._closing:  # discards the file, and words the error
                raise
        self._index.schemas.update(clip.schemas)
        self._row_clips += 1
        if self._row_clips == clip.parts:
            self._index.rows.append(self._row_records)
        return self._size - before

    def close(self) -> Iterator[tuple[str, Spilled]]:
        self._closing.close()
        storage.write(self._path(INDEX_SUFFIX), self._index.to_bytes())
        for split, records in self._splits.items():
            yield split, Spilled(self._name + RECORDS_SUFFIX, records, self._index.schemas)

    def _path(self, suffix: str) -> str:
        return storage.join(self._work, self._name + suffix)
