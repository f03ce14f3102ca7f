"""Compares the times in a manifest with the lengths that the files' headers state."""

import functools
import math
from collections.abc import Iterable
from typing import Any, NamedTuple

from soundshard.core.errors import quoted
from soundshard.core.row import Row
from soundshard.sources.manifest import times
from soundshard.sources.manifest.choices import Choice, flags, offer
from soundshard.sources.manifest.sample import plain_text
from soundshard.sources.manifest.table import Table

PADDING_SECONDS = 0.15  # by this much, two tools may disagree on the length of an MP3 file

_MOST_FILES_OPENED = 48
_GROUP_WIDTH = math.log(1.1)
_CLOSE_ENOUGH = 0.05  # of a file's length, for the file to stand for its group
# A duration in milliseconds is at most 1,000 times the seconds. One in 10 ms frames is 100 times.
_LIKE_MILLISECONDS = (110, 1000)


class AudioHeader(NamedTuple):
    """Each field is 0 if the file does not tell."""

    sample_rate: int
    seconds: float


def audio_header(row: Row) -> AudioHeader:
    """What the header of a row's file says of the whole file."""
    return AudioHeader(0, 0) if row.drop else _read_header(row.path, row.size, row.stamp)


@functools.lru_cache(maxsize=64)
def _read_header(path: str, size: int, stamp: str) -> AudioHeader:
    from soundshard.processing.audio.decode import claimed_rate, claimed_seconds

    whole_file = Row("", path, "", size=size, stamp=stamp)
    return AudioHeader(claimed_rate(whole_file) or 0, claimed_seconds(whole_file) or 0)


class DurationCheck:
    """Stops the run if a duration that has no start does more than restate its file's length.

    Opening every file would be slow. So the rows are grouped by the file's size divided by the
    duration, and one file of each group is opened. A duration that leaves out a part of its file
    gives more bytes for each second, and so starts a new group wherever in the table it is.
    """

    def __init__(self, table: Table, column: str, sample_cells: Iterable[str]) -> None:
        self.column = column
        self._table = table
        self._unit = times.unit_of(column)
        self._step = _rounding_step(sample_cells)
        self._checked_groups: set[int] = set()
        self._files_left = _MOST_FILES_OPENED

    def check(self, row: Row, cell: Any, line: int) -> None:
        if not self._files_left or row.drop or not row.size:
            return
        try:
            number = float(cell)
        except (TypeError, ValueError):
            number = times.number_in(plain_text(cell)) or 0
        if 1e-6 < number < times.MAX_SECONDS:
            group = int(math.log(row.size / number) / _GROUP_WIDTH)
            if group not in self._checked_groups:
                self._files_left -= 1
                if self._compare(row, plain_text(cell), number, line):
                    self._checked_groups.add(group)

    def _compare(self, row: Row, cell: str, number: float, line: int) -> bool:
        """Raises if the duration is too short. Returns whether the file can stand for its group."""
        rate, seconds = audio_header(row)
        if not seconds:
            return True
        scale = times.seconds_in("ms" if cell.endswith("ms") else self._unit, rate)
        if self._leaves_out_audio(number, scale, seconds):
            column = f"{{{self.column}}} samples" if self._unit == "frames" else self.column
            # Frames of an unknown length that are far too few to be samples say nothing.
            if self._unit != "frames" or number / seconds > _LIKE_MILLISECONDS[1]:
                raise self._table.error(self._refusal(row, cell, column), line)
            return True
        low, high = _LIKE_MILLISECONDS
        may_be_milliseconds = not self._unit and low < number * scale / seconds < high
        if may_be_milliseconds and self._leaves_out_audio(number, 1e-3, seconds):
            raise self._table.error(self._refusal(row, cell, f"{{{self.column}}} ms"), line)
        return number * scale > seconds * (1 - _CLOSE_ENOUGH)

    def _leaves_out_audio(self, number: float, scale: float, seconds: float) -> bool:
        allowed = max(self._step * scale, PADDING_SECONDS, seconds / 100)
        return round(seconds - number * scale, 6) >= allowed

    def _refusal(self, row: Row, cell: str, column: str) -> str:
        seconds = audio_header(row).seconds
        problem = (
            f"{quoted(self.column)} is {cell}, and {quoted(row.path)} lasts {seconds:.6g} s. "
            "No column gives a start. Choose:"
        )
        cut = Choice(flags(duration=column), "to take that much from the start of each file")
        whole = Choice(flags(duration=""), "for whole files")
        return offer(problem, [cut], whole)


def _rounding_step(cells: Iterable[str]) -> float:
    """0.01 if some number needs two decimals, and 1 if all are whole."""
    numbers = [number for cell in cells if (number := times.number_in(cell))]
    for decimals in range(3):
        if all(round(number, decimals) == number for number in numbers):
            return 10.0**-decimals
    return 0.001
