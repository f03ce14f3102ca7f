"""How a row points at the audio inside a record of a soundshard dataset."""

from typing import Literal

import msgspec


class StoredAudio(msgspec.Struct, array_like=True, frozen=True, gc=False, kw_only=True):
    """All that a worker needs to read one record's audio, without opening the dataset's index."""

    folder: str  # of the dataset
    version: int
    shard: str  # its path in the dataset's folder
    shard_sha256: str  # by which it is found again after a later version has replaced it
    compression: Literal["none", "gzip", "zlib"]
    offset: int  # of the record's frame in the uncompressed shard
    length: int
    crc: int
    key: str  # the key of the record that holds the audio
    payload: str  # "flac", "tensor", or the type of raw samples
    sample_rate: int | None  # for layouts whose records do not state it
    seconds: float
