"""How a row points at the audio inside a record of a soundshard dataset."""

from typing import Literal

import msgspec


class StoredAudio(msgspec.Struct, array_like=True, frozen=True, gc=False, kw_only=True):
    """All that a worker needs to read one record's audio, without opening the dataset's index."""

    folder: str  # of the dataset
    run: str  # the build that published it, by which a rebuild is told from damage
    shard: str  # where the shard lies
    shard_stamp: str  # changes whenever the shard does
    compression: Literal["none", "gzip", "zlib"]
    offset: int  # of the record's frame in the uncompressed shard
    length: int
    crc: int
    key: str  # the key of the record that holds the audio
    payload: str  # "flac", "tensor", or the type of raw samples
    sample_rate: int | None  # for layouts whose records do not state it
    seconds: float
