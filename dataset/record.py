"""What is known about a record without reading it: as an object, and as a row of the index."""

from collections.abc import Sequence
from typing import Any

import msgspec
import pyarrow as pa

Table = Any  # pyarrow has no types


class Record(msgspec.Struct, array_like=True, gc=False, kw_only=True):
    """Where a record lies, and what the index says about it."""

    id: str
    offset: int = 0
    length: int
    crc: int
    fingerprint: str  # its row's
    part: int = 0  # orders that row's records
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
    # An older dataset's index has none of the following.
    text: str | None = None
    text_digest: int | None = None  # alike for texts that differ in case and punctuation only
    label_names: tuple[str, ...] | None = None
    columns: dict[str, str] | None = None  # output.keep_columns
    source: str | None = None
    path: str | None = None
    channel: int | None = None
    start: float | None = None  # seconds into the file at `path`
    end: float | None = None
    speed: float | None = None
    source_rate: int | None = None  # the file's sample rate
    unended: bool | None = None  # the file lacks its end mark
    unfitted_seconds: float | None = None  # before padding, tiling, cropping or segmenting
    silence: float | None = None  # a share
    loudness: float | None = None  # LUFS
    loudness_shortfall: float | None = None  # LU below audio.loudness, so as not to clip
    stamp: int | None = None  # a hash of its source file's path and stamp
    file_hash: int | None = None  # of that file's bytes, which decides once the stamp differs

    # Of one run, and so not in the index.
    row: int = 0  # its row's number
    parts: int = 0  # how many records that row has if each of its clips gave one
    file: str = ""  # the file that `offset` is in


_TYPES = {
    str: pa.string(),
    int: pa.int64(),
    float: pa.float64(),
    bool: pa.bool_(),
    tuple[int, ...]: pa.list_(pa.field("element", pa.int64())),
    tuple[str, ...]: pa.list_(pa.field("element", pa.string())),
    dict[str, str]: pa.map_(pa.string(), pa.string()),
}
_TYPES |= {kind | None: arrow for kind, arrow in _TYPES.items()}  # type: ignore[misc]
_NARROW = {"crc": pa.uint32(), **dict.fromkeys(("part", "channel", "source_rate"), pa.int32())}
_FIELDS = [(f.name, _NARROW.get(f.name, _TYPES[f.type])) for f in msgspec.structs.fields(Record)]
INDEXED = pa.schema(_FIELDS[:-3])


def to_table(records: Sequence[Record]) -> Table:
    *columns, _ = zip(*map(msgspec.structs.astuple, records), strict=True)
    return pa.table(columns, schema=pa.schema(_FIELDS[:-1]))


def to_records(table: Table) -> list[Record]:
    columns = {name: table[name].to_pylist() for name in INDEXED.names}
    columns["columns"] = [pairs and dict(pairs) for pairs in columns["columns"]]
    rows = zip(*columns.values(), strict=True)
    return [Record(**dict(zip(columns, values, strict=True))) for values in rows]
