"""Reads the audio of a stored record as an audio file, for a build whose source is a dataset."""

import contextlib
import io
import os
import threading
import weakref

import numpy as np

from soundshard import storage
from soundshard.core.drops import reject
from soundshard.core.errors import SoundshardError
from soundshard.core.stored_audio import StoredAudio
from soundshard.dataset.model import read_dataset
from soundshard.dataset.records import framing
from soundshard.dataset.records.compression import decompressed
from soundshard.dataset.records.parse import parse_example, parse_tensor

_LARGEST_READ = 2**20

# Rows come in the order of their shard, so each thread leaves its last compressed shard open.
_left_open = threading.local()


def audio_file(stored: StoredAudio) -> bytes:
    """A FLAC or WAV file of exactly the stored samples. Raises DropError for a damaged record."""
    parsed = parse_example(_checked_record(stored), {stored.key, "audio_shape", "sample_rate"})
    if steps := parsed.feature_lists.get(stored.key):
        payload = b"".join(piece for step in steps for piece in step)
    else:
        payload = b"".join(parsed.features[stored.key])
    if stored.payload == "flac":
        return payload
    if stored.payload == "tensor":
        samples = parse_tensor(memoryview(payload))
    else:
        samples = np.frombuffer(payload, stored.payload)

    # Kept columns may have these names too, but a column holds text.
    shape, own_rate = parsed.features.get("audio_shape"), parsed.features.get("sample_rate")
    if isinstance(shape, np.ndarray):
        samples = samples.reshape(shape.tolist())
    rate = int(own_rate[0]) if isinstance(own_rate, np.ndarray) else stored.sample_rate

    import soundfile

    file = io.BytesIO()
    subtype = "PCM_16" if samples.dtype == np.int16 else "FLOAT"
    soundfile.write(file, samples, rate, subtype=subtype, format="WAV")
    return file.getvalue()


def _checked_record(stored: StoredAudio) -> bytes:
    start = stored.offset + framing.HEADER_BYTES
    with contextlib.suppress(FileNotFoundError):
        if stored.compression == "none":
            data = storage.read(stored.shard, start, stored.length)
        else:
            data = _read_compressed(stored, start)
        if len(data) == stored.length and framing.checksum(data) == stored.crc:
            return data

    dataset = read_dataset(stored.folder)
    if dataset is None or dataset.run != stored.run:
        raise SoundshardError(f"{stored.folder} was rebuilt while it was being read. Run again.")
    raise reject(
        "damaged_record",
        f"Its record at byte {stored.offset:,} of {stored.shard} fails its checksum. "
        "Restore that shard, or build its dataset again.",
    )


def _read_compressed(stored: StoredAudio, start: int) -> bytes:
    key = (os.getpid(), stored.shard, stored.shard_stamp)
    # Taken out while in use, so that a read that fails leaves no shard at an unknown position.
    shard: _CompressedShard | None = vars(_left_open).pop("shards", {}).get(key)
    if shard is None or shard.position > start:
        shard = _CompressedShard(stored)
    data = shard.read(start, stored.length)
    _left_open.shards = {key: shard}
    return data


class _CompressedShard:
    """A compressed shard, which can only be read forwards."""

    def __init__(self, stored: StoredAudio) -> None:
        file = storage.reader(stored.shard)
        weakref.finalize(self, file.close)
        self._stream = decompressed(file, stored.compression)
        self._is_damaged = False
        self.position = 0

    def read(self, start: int, length: int) -> bytes:
        """Gives fewer bytes where the shard is cut short or cannot be decompressed."""
        pieces = []
        while self.position < start and self._next(start):
            pass
        while self.position < start + length and (piece := self._next(start + length)):
            pieces.append(piece)
        return b"".join(pieces)

    def _next(self, stop: int) -> bytes:
        if self._is_damaged:
            return b""
        try:
            piece = self._stream.read(min(stop - self.position, _LARGEST_READ))
        except framing.DamagedStreamError:
            self._is_damaged = True
            return b""
        self.position += len(piece)
        return piece
