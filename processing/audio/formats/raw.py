"""Uncompressed samples, once a container has said how they are laid out."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from soundshard.processing.audio.formats import sndfile
from soundshard.processing.audio.source import MemorySource, Source
from soundshard.processing.audio.stream import Block, Stream, truncated

_SAMPLE_BYTES = {
    "PCM_S8": 1,
    "PCM_U8": 1,
    "ULAW": 1,
    "ALAW": 1,
    "PCM_16": 2,
    "PCM_24": 3,
    "PCM_32": 4,
    "FLOAT": 4,
    "DOUBLE": 8,
}


class SampleFormat(NamedTuple):
    """How samples are laid out. The fields are arguments of `soundfile.SoundFile`."""

    samplerate: int
    channels: int
    subtype: str
    endian: str


class RawStream(Stream):
    """Samples with no header, of which any range can be read directly."""

    def __init__(self, source: Source, form: SampleFormat) -> None:
        self._frame_bytes = _SAMPLE_BYTES[form.subtype] * form.channels
        super().__init__(form.samplerate, form.channels, source.size // (self._frame_bytes or 1))
        self._source = source
        self._format = form

    def read(self, start: int, stop: int | None) -> Iterator[Block]:
        for position, count in self._block_ranges(start, stop):
            data = self._source.read(position * self._frame_bytes, count * self._frame_bytes)
            if len(data) < count * self._frame_bytes:
                raise truncated("it shrank while it was being read")
            if (self._format.subtype, self._format.endian) == ("PCM_16", "LITTLE"):
                yield np.ndarray((count, self.channels), "<i2", data)
            else:
                reader = sndfile.Reader(MemorySource(data), format="RAW", **self._format._asdict())
                yield reader.read(count)
