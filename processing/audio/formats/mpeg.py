"""MP3 and the other MPEG layers, decoded by dr_mp3 from any frame on.

libsndfile would guess the length of a VBR file, change samples when it seeks, and print to the
terminal. Here the frames are counted first, and decoding starts early enough to settle.
"""

from collections.abc import Iterator

import numpy as np

from soundshard.processing.audio import drlibs
from soundshard.processing.audio.formats import mpeg_frames
from soundshard.processing.audio.formats.mpeg_frames import Run
from soundshard.processing.audio.source import Source
from soundshard.processing.audio.stream import Block, Stream, changing_format, damaged, undecodable

_RESERVOIR_BYTES = 511  # how far back a frame's data may begin
_FRAME_OVERHEAD_BYTES = 38
_FILTER_FRAMES = 3  # how long the filter banks remember
_ID3V1_BYTES = 128


def open_mpeg(source: Source) -> Stream:
    runs = list(mpeg_frames.runs(source))
    if not runs:
        raise undecodable("it holds no MPEG frames")
    if any(run.format[:2] != runs[0].format[:2] for run in runs):
        raise changing_format()
    return _MpegStream(source, runs)


class _MpegStream(Stream):
    def __init__(self, source: Source, runs: list[Run]) -> None:
        first = runs[0].format
        super().__init__(first.rate, first.channels, sum(run.length for run in runs))
        self._source = source
        self._runs = [(run, _settling_frames(run)) for run in runs if run.length]

    def read(self, start: int, stop: int | None) -> Iterator[Block]:
        base = 0
        for run, settling in self._runs:
            end = run.length if stop is None else min(run.length, stop - base)
            for position in range(max(0, start - base), end, self.block_frames):
                count = min(self.block_frames, end - position)
                yield self._samples(run, settling, run.skipped + position, count)
            base += run.length

    def _samples(self, run: Run, settling: int, start: int, count: int) -> Block:
        length = run.format.frame_length
        first, last = max(0, start // length - settling), -(-(start + count) // length)
        if first and mpeg_frames.read_info(self._source, run.bounds[first], run.format):
            first -= 1  # dr_mp3 would obey a header that it starts on
        block = self._frames(run, first, last)
        if lost := (last - first) * length - len(block):
            # dr_mp3 skips frames whose data begins before `first`. Any other loss is damage.
            settled = min(last, first + settling)
            if lost != (settled - first) * length - len(self._frames(run, first, settled)):
                raise damaged("an MPEG frame is malformed")
            if first == 0 and not len(block) and last == len(run.bounds) - 1:
                raise damaged("none of its MPEG frames decodes")
            block = np.concatenate([np.zeros((lost, self.channels), np.int16), block])
        return block[start - first * length :][:count]

    def _frames(self, run: Run, first: int, last: int) -> Block:
        data = self._source.read(run.bounds[first], run.bounds[last] - run.bounds[first])
        # Append silent frames, or dr_mp3 could take the last bytes of sound for an ID3v1 tag.
        size = run.bounds[first + 1] - run.bounds[first]
        spares = _ID3V1_BYTES // size + 1
        length = run.format.frame_length
        data += data[:4].ljust(size, b"\0") * spares
        block = drlibs.mpeg_samples(data, (last - first + spares) * length, self.channels)
        return block[: max(0, len(block) - spares * length)]


def _settling_frames(run: Run) -> int:
    """After this many frames a decoder gives the same samples wherever it started."""
    smallest = int(np.diff(run.bounds).min())
    return _FILTER_FRAMES + _RESERVOIR_BYTES // max(1, smallest - _FRAME_OVERHEAD_BYTES) + 1
