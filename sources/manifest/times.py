"""Seconds as people write them, and the stretch of a file that a row asks for."""

import functools
import re
from collections.abc import Iterable, Mapping

from soundshard.core.drops import reject
from soundshard.core.errors import quoted

TIMES = ("offset", "duration", "end")
MAX_SECONDS = 1e9
Span = tuple[float | None, float | None]  # the offset and the duration

_PLAIN = re.compile(r"\+?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?", re.ASCII)
_CLOCK = re.compile(r"(?:(\d+):)?(\d+):([0-5]\d(?:\.\d+)?)", re.ASCII)
_GROUPED = re.compile(r"[1-9]\d{0,2}([,. '\u2019\xa0\u202f])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]\d+)?")
_EITHER_WAY = re.compile(r"[1-9]\d{0,2}([,.])\d{3}")
_DECIMAL_MARK = re.compile(r"([,.])\d+$")
_UNIT = re.compile(r" ?(m?s|secs?|seconds?)$")
_MAX_CHARACTERS = 64
_ROUNDING_SECONDS = 0.02  # three times, each rounded to hundredths
_SECONDS = "s|secs?|seconds?"
_UNITS = {
    "ms": "ms|msecs?|millis|millisecs?|milliseconds?",
    "us": "us|usecs?|microseconds?",
    "min": "mins?|minutes?",
    "samples": "samples?|samps?",
    "frames": "frames?",
}
_ROLES = {
    "offset": "start|begin|beginning|beg|onset|offset|from|[tx]min|t0",
    "end": "end|ending|stop|finish|until|to|[tx]max|t1",
    "duration": "duration|dur|length|len",
}
# Words that leave a time's meaning as it is: segment_start_time is a start, word_start may not be.
_NEUTRAL = "seg|segment|clip|utt|utterance|audio|event|chunk|cut|file|time|timestamp|ts|t|at|in|pos"
_NEUTRAL += f"|position|point|index|idx|{_SECONDS}|" + "|".join([*_UNITS.values()][:-1])
_WORD = re.compile(r"(?:[A-Z]+(?![a-z])|[A-Z]?[a-z]+)\d?")


def words(column: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(column[:200])]


@functools.lru_cache(maxsize=256)
def unit_of(column: str) -> str:
    """What a column's name says that it is counted in. Nothing for seconds."""
    *others, last = ["", *words(column)]
    glued = re.sub(f"^(?:{'|'.join(_ROLES.values())})(?:time)?(?=m[si]|sam)", "", last)
    named = (u for word in (glued, *others) for u, s in _UNITS.items() if re.fullmatch(s, word))
    return "" if re.fullmatch(_SECONDS, last) else next(named, "")


@functools.lru_cache(maxsize=256)
def time_role(column: str) -> str:
    """The role that a name plainly gives a time."""
    name, plain = "".join(words(column))[:40], "(?:{0})*(?:{1})(?:{0}|offset)*"
    return next((r for r, s in _ROLES.items() if re.fullmatch(plain.format(_NEUTRAL, s), name)), "")


def time_hint(column: str) -> str:
    """The role that any word of a name points to."""
    telling = [word for word in words(column) if len(word) > 2]
    named = (role for word in telling for role, s in _ROLES.items() if re.fullmatch(s, word))
    return time_role(column) or next(named, "")


def says_time(column: str) -> bool:
    """Whether a name says that it holds a time, though not which one."""
    return bool(unit_of(column)) or any(re.fullmatch(f"{_SECONDS}|time", w) for w in words(column))


def number_in(cell: str) -> float | None:
    """If the cell looks like a time. Its unit is left out, and `1,234` is taken for a decimal."""
    text = _UNIT.sub("", cell) if len(cell) <= _MAX_CHARACTERS else ""
    if (grouped := _GROUPED.fullmatch(text)) and not _EITHER_WAY.fullmatch(text):
        text = text.replace(grouped[1], "")
    if clock := _CLOCK.fullmatch(text := text.replace(",", ".")):
        hours, minutes, seconds = clock.groups("0")
        return round(3600 * int(hours) + 60 * int(minutes) + float(seconds), 9)
    return float(text) if _PLAIN.fullmatch(text) else None


def seconds_in(unit: str, rate: int) -> float:
    return {"": 1, "ms": 1e-3, "us": 1e-6, "min": 60}.get(unit) or 1 / rate


class TimeReader:
    """`1,234` is a decimal or a thousand: the file's other times must say which."""

    def __init__(self, sample: Iterable[str], delimiter: str) -> None:
        telling = (cell for cell in sample if not _EITHER_WAY.fullmatch(cell))
        marks = {found[1] for cell in telling if (found := _DECIMAL_MARK.search(cell[-32:]))}
        self._doubtful_mark = "." if marks == {","} else "," if marks or delimiter != ";" else ""

    def span(self, cells: Iterable[str], scales: Mapping[str, float]) -> Span:
        """From an offset, a duration and an end that may each be empty."""
        offset, duration, end = cells
        start = self._seconds(offset, "offset", scales) if offset else None
        length = self._seconds(duration, "duration", scales) if duration else None
        if end:
            between = round(self._seconds(end, "end", scales) - (start or 0), 9)
            if between <= 0:
                raise reject("bad_row", f"The end, {end}, is not after the offset, {offset or 0}.")
            if length is not None and abs(length - between) > _ROUNDING_SECONDS:
                raise reject(
                    "bad_row",
                    f"The duration, {duration}, is not the time from {offset or 0} to {end}. "
                    "Mend the row, or give a unit, as in --column 'duration={length} ms'. If one "
                    "column means something else, pass --column duration= or --column end=.",
                )
            length = between
        if length == 0:
            raise reject("bad_row", "The duration is 0. Leave it empty to read to the file's end.")
        return start, length

    def _seconds(self, cell: str, role: str, scales: Mapping[str, float]) -> float:
        is_plain = self._doubtful_mark != "." and _PLAIN.fullmatch(cell)
        either = None if is_plain else _EITHER_WAY.fullmatch(text := _UNIT.sub("", cell))
        if either and either[1] == self._doubtful_mark:
            remedy = f"Write {text}0 for the one, or {text.replace(either[1], '')} for the other."
            raise reject("bad_row", f"The {role} {text} could be a decimal or a thousand. {remedy}")
        value = float(cell) if is_plain else number_in(cell)
        if value is not None and cell.endswith("ms"):
            value = round(value / 1000, 9)
        elif value is not None and role in scales and cell[-1].isdigit() and ":" not in cell:
            value = round(value * scales[role], 9)
        if value is None or value >= MAX_SECONDS:
            remedy = "Write seconds, such as 12.5."
            raise reject("bad_row", f"The {role} {quoted(cell)} is not a time from 0 on. {remedy}")
        return value
