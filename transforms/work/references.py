"""What travels through the graph in place of a record's bytes."""

import os
from typing import Any

import msgspec
from isal import isal_zlib

from soundshard.transforms.drops import Drop
from soundshard.transforms.records.schema import Schema


class Record(msgspec.Struct, array_like=True, gc=False, kw_only=True):
    """Where a record lies, and what the index says about it."""

    id: str
    fingerprint: str  # its row's
    row: int = 0  # its row's number in this run's manifest
    part: int = 0  # its place among that row's records
    offset: int = 0
    length: int
    crc: int
    schema: int  # a key into the schemas that go with it
    seconds: float
    frames: int | None
    labels: tuple[int, ...]
    characters: int | None
    tokens: int | None
    ctc_frames: int | None  # the fewest frames that CTC can align its tokens with
    unknown: str  # characters outside the vocabulary
    speaker: str | None
    peak: float | None
    clipped: float | None  # the share of samples at full scale
    audio_digest: int


class Spilled(msgspec.Struct):
    """The records of one split in one closed work file."""

    file: str  # relative to Job.work
    records: list[Record]
    schemas: dict[int, Schema]
    reused: bool = False

    def __reduce__(self) -> tuple[Any, ...]:
        # Beam pickles its elements, and the local runner holds several copies of the result.
        return _decode_spilled, (isal_zlib.compress(msgspec.msgpack.encode(self)),)


def _decode_spilled(data: bytes) -> Spilled:
    return msgspec.msgpack.decode(isal_zlib.decompress(data), type=Spilled)


class Dropped(msgspec.Struct):
    """A row, or with `id` one clip of it, that gave no record."""

    row: int
    id: str
    drop: Drop


class Damaged(msgspec.Struct):
    """A row that was to be reused and must be made again."""

    row: int


Reference = tuple[str, int, int, int]  # a work file, and a record's offset, length and CRC


def unique_name(suffix: str) -> str:
    """A retried bundle must never write over what its first attempt announced."""
    return os.urandom(8).hex() + suffix
