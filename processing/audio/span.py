"""Which frames of a file a row asks for."""

from soundshard.core import drops
from soundshard.core.row import Row
from soundshard.processing.audio.fit import to_samples
from soundshard.processing.audio.stream import Stream

# A manifest's times may be wrong by this many seconds, because of rounding or an MP3's header.
_RANGE_OVERSHOOT = 0.5  # as Kaldi allows
_LENGTH_OVERSHOOT = 0.25
_LENGTH_UNDERSHOOT = 0.05
_LONGEST = 1e9


def span(row: Row, first_seconds: float | None, stream: Stream) -> tuple[int, int | None]:
    """The start and stop of the row's frames. The stop is None if they run to the file's end."""
    start, stop = (0, None) if row.offset is None and row.duration is None else _range(row, stream)
    if first_seconds is not None:
        cut = start + max(1, to_samples(min(first_seconds, _LONGEST), stream.sample_rate))
        stop = cut if stop is None else min(stop, cut)
    if stop is not None and stream.frames is not None and stop >= stream.frames:
        stop = None
    return start, stop


def _range(row: Row, stream: Stream) -> tuple[int, int | None]:
    rate, offset, duration = stream.sample_rate, row.offset or 0.0, row.duration
    if not (0 <= offset < _LONGEST and 0 <= (duration or 0) < _LONGEST):
        raise _bad_range(row, "is not a stretch of time")
    start = to_samples(offset, rate)
    stop = start + (1 if duration is None else to_samples(duration, rate))
    if stop == start:
        raise _bad_range(row, "is shorter than one sample")

    may_be_file_length = row.offset is None  # a duration alone often just states that length
    undershoot = to_samples(_LENGTH_UNDERSHOOT, rate) if may_be_file_length else 0
    overshoot = to_samples(_LENGTH_OVERSHOOT if may_be_file_length else _RANGE_OVERSHOOT, rate)
    length = stream.length(at_most=stop + undershoot + 1)
    if length and (start >= length or stop > length + overshoot):
        raise _bad_range(row, f"goes past the end of the audio, at {length / rate:.3f} s")
    return start, None if duration is None or length <= stop + undershoot else stop


def _bad_range(row: Row, fault: str) -> drops.DropError:
    extent = "" if row.duration is None else f" for {row.duration:.10g} s"
    return drops.reject(
        "bad_range",
        f"The range from {row.offset or 0:.10g} s{extent} {fault}. "
        "Correct the row's times, or give their unit, as in --column 'offset={start} ms'. "
        "If the files are cut already, pass --column offset= --column end=.",
    )
