"""The interface of every format's decoder, and the rejects that decoders raise."""

import abc
import collections
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from soundshard.core import drops
from soundshard.processing.audio.source import Source

Block = NDArray[Any]  # (frames, channels), of int16 or of float32 scaled to ±1

_BLOCK_SAMPLES = 2**20
_REMEMBERED_BYTES = 32 * 2**20
_RATES = range(100, 1_536_001)
_CHANNELS = range(1, 1025)


class Stream(abc.ABC):
    """The sound in one file. `frames` is exact, or None where only decoding can tell."""

    flac: bytes | None = None  # the file's bytes, if a record can store them unchanged
    is_unended = False  # it lacks its format's end mark, and may have been cut off

    def __init__(self, sample_rate: int, channels: int, frames: int | None) -> None:
        if sample_rate not in _RATES or channels not in _CHANNELS:
            raise undecodable(f"its header claims {channels:,} channels at {sample_rate:,} Hz")
        self.sample_rate = sample_rate
        self.channels = channels
        self.frames = frames
        self.claimed_frames = frames
        self.block_frames = _BLOCK_SAMPLES // channels

    @abc.abstractmethod
    def read(self, start: int, stop: int | None) -> Iterator[Block]:
        """The frames from `start` to `stop` or the end, in blocks that the caller may keep."""

    def length(self, at_most: int) -> int:
        """The number of frames, counting no further than `at_most`."""
        assert self.frames is not None
        return min(self.frames, at_most)

    def _block_ranges(self, start: int, stop: int | None) -> Iterator[tuple[int, int]]:
        """The first frame and the frame count of each block, where the length is known."""
        assert self.frames is not None
        end = self.frames if stop is None else min(stop, self.frames)
        for position in range(start, end, self.block_frames):
            yield position, min(self.block_frames, end - position)


class SequentialStream(Stream):
    """A stream that always decodes from the start, because seeking would change its samples.

    It remembers its position and its latest blocks, so ranges that are read in order cost one pass.
    `decoder` yields every block of the file, and `restart` makes a new such decoder.
    """

    def __init__(
        self,
        sample_rate: int,
        channels: int,
        claimed_frames: int | None,
        decoder: Iterator[Block],
        restart: Callable[[], Iterator[Block]],
    ) -> None:
        super().__init__(sample_rate, channels, None)
        self.claimed_frames = claimed_frames
        self._decoder = decoder
        self._restart = restart
        self._recent: collections.deque[tuple[int, Block]] = collections.deque()
        self._decoded = 0

    def read(self, start: int, stop: int | None) -> Iterator[Block]:
        for position, block in self._blocks_from(start):
            if position + len(block) > start:
                end = None if stop is None else stop - position
                yield np.array(block[max(0, start - position) : end], order="C")
            if stop is not None and position + len(block) >= stop:
                return

    def length(self, at_most: int) -> int:
        for position, block in self._blocks_from(at_most - 1):
            if position + len(block) >= at_most:
                return at_most
        return self._decoded

    def _blocks_from(self, start: int) -> Iterator[tuple[int, Block]]:
        if self._recent and start < self._recent[0][0]:
            self._decoder, self._decoded = self._restart(), 0
            self._recent.clear()
        yield from self._recent
        for block in self._decoder:
            remembered = _REMEMBERED_BYTES // (block.itemsize * self.channels)
            while self._recent and self._recent[0][0] < self._decoded - remembered:
                self._recent.popleft()
            self._recent.append((self._decoded, block))
            self._decoded += len(block)
            yield self._recent[-1]


def undecodable(cause: str) -> drops.DropError:
    return drops.reject("undecodable", f"It cannot be decoded: {cause}.")


def truncated(evidence: str) -> drops.DropError:
    return drops.reject("truncated", f"The file is cut off: {evidence}. Fetch it again.")


def damaged(evidence: str) -> drops.DropError:
    return drops.reject("undecodable", f"The file is damaged: {evidence}. Fetch it again.")


def changing_format() -> drops.DropError:
    return drops.reject(
        "changing_format",
        "Its sample rate, channel count or bit depth changes midway. Convert it to one format.",
    )


def require_header(source: Source, offset: int, length: int) -> bytes:
    header = source.read(offset, length)
    if len(header) < length:
        raise truncated("it ends within a header")
    return header


def require_bytes(promised: int, present: int) -> None:
    if promised > present:
        raise truncated(f"its header promises {promised:,} bytes and {present:,} are there")
