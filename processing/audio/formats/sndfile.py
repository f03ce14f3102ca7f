"""Decoding by libsndfile, of containers that have been checked already."""

import contextlib
import itertools
from collections.abc import Iterator, Sequence

import numpy as np
import soundfile

from soundshard.processing.audio.source import CallbackFile, Source
from soundshard.processing.audio.stream import (
    Block,
    SequentialStream,
    Stream,
    changing_format,
    truncated,
    undecodable,
)

_WITHIN_16_BITS = {"PCM_16", "PCM_S8", "PCM_U8", "ULAW", "ALAW"}
_STATELESS = _WITHIN_16_BITS | {"PCM_24", "PCM_32", "FLOAT", "DOUBLE"}
_SEQUENTIAL_SAMPLES = 2**17


class _ForwardFile(soundfile.SoundFile):  # type: ignore[misc]
    """soundfile seeks around every read if it can, which disturbs a decoder's state."""

    def seekable(self) -> bool:
        return False


class Reader:
    """One open file. `layout` describes samples that have no header."""

    def __init__(self, source: Source, **layout: str | int) -> None:
        self._input = CallbackFile(source)
        with self._translating_errors():
            self._file = _ForwardFile(self._input, "r", **layout)
        self.sample_rate: int = self._file.samplerate
        self.channels: int = self._file.channels
        self.frames: int = self._file.frames
        self.subtype: str = self._file.subtype

    def seek(self, frame: int) -> None:
        with self._translating_errors():
            self._file.seek(frame)

    def read(self, frames: int) -> Block:
        dtype = np.int16 if self.subtype in _WITHIN_16_BITS else np.float32
        with self._translating_errors():
            block: Block = self._file.read(out=np.empty((frames, self.channels), dtype))
        return block

    def to_the_end(self) -> Iterator[Block]:
        while len(block := self.read(_SEQUENTIAL_SAMPLES // self.channels)):
            yield block

    @contextlib.contextmanager
    def _translating_errors(self) -> Iterator[None]:
        try:
            with self._input.raising_failures():
                yield
        except soundfile.LibsndfileError as error:
            cause = error.error_string.removeprefix("Error : ").rstrip(".")
            raise undecodable(f'libsndfile says "{cause}"') from None


class SeekingStream(Stream):
    """A file in which libsndfile can seek to any frame without changing the samples."""

    def __init__(self, reader: Reader, frames: int) -> None:
        super().__init__(reader.sample_rate, reader.channels, frames)
        self._reader = reader
        self._position = 0

    def read(self, start: int, stop: int | None) -> Iterator[Block]:
        for position, count in self._block_ranges(start, stop):
            if position != self._position:
                self._reader.seek(position)
            block = self._reader.read(count)
            self._position = position + len(block)
            if len(block) < count:
                raise truncated(f"it ends after {self._position:,} of {self.frames:,} samples")
            yield block


def open_file(source: Source) -> Stream:
    reader = Reader(source)
    if reader.subtype in _STATELESS:
        return SeekingStream(reader, reader.frames)
    return open_chain([source])


def open_chain(links: Sequence[Source]) -> Stream:
    """Join complete files into one stream."""
    first = Reader(links[0])
    claimed = first.frames
    for reader in map(Reader, links[1:]):
        if (reader.sample_rate, reader.channels) != (first.sample_rate, first.channels):
            raise changing_format()
        claimed += reader.frames
    return SequentialStream(
        first.sample_rate,
        first.channels,
        claimed,
        decoder=itertools.chain(first.to_the_end(), _decode_each(links[1:])),
        restart=lambda: _decode_each(links),
    )


def _decode_each(links: Sequence[Source]) -> Iterator[Block]:
    for link in links:
        yield from Reader(link).to_the_end()
