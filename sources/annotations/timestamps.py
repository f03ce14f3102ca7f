"""The lines of a subtitle file that give a cue's start and end."""

import re
from collections.abc import Iterable

from soundshard.core.drops import reject
from soundshard.core.errors import quoted

_TIME = r"(?:(\d{1,4}):)?(\d{1,2}):(\d{1,2})(?:(?:[.,]|:(?=\d{3}))(\d{1,20}))?"
# Settings such as align:start may follow.
_TIMING = re.compile(rf"\s*+{_TIME}\s*+[-\u2013\u2014]++\s*+>\s*+{_TIME}(?:\s.*)?")
_ROUGH_TIME = r"\d{1,4}:\d{1,3}[:.,]\d"
_ROUGH_TIMING = re.compile(rf"\s*+-?{_ROUGH_TIME}[\d:.,]*+[^\w<]*(?:>|{_ROUGH_TIME})")


def looks_like_timing(line: str) -> bool:
    """Whether the line was meant to give a cue's times, even if they cannot be read."""
    return _ROUGH_TIMING.match(line) is not None


class TimeReader:
    """Reads the times of one file. How it writes most fractions tells what an odd one means."""

    def __init__(self, timing_lines: Iterable[str]) -> None:
        matches = filter(None, map(_TIMING.fullmatch, timing_lines))
        fractions = {digits for match in matches for digits in (match[4], match[8]) if digits}
        self._counts_milliseconds = any(len(digits) == 3 for digits in fractions)
        self._pads = any(len(digits) > 1 and digits[0] == "0" for digits in fractions)
        self._has_one_width = len(set(map(len, fractions))) == 1 and len(fractions) > 1

    def start_and_end(self, line: str) -> tuple[float, float]:
        """Raises DropError where the times cannot be read, or can be read in two ways."""
        match = _TIMING.fullmatch(line)
        if not match:
            raise reject(
                "bad_row",
                f"The times {quoted(line.strip())} cannot be read. "
                "Write them as in 00:01:02.500 --> 00:01:04.000.",
            )
        parts = match.groups("")
        return self._seconds(*parts[:4]), self._seconds(*parts[4:])

    def _seconds(self, hours: str, minutes: str, seconds: str, fraction: str) -> float:
        whole = int(hours or 0) * 3600 + int(minutes) * 60 + int(seconds)
        return round(whole + self._fraction(fraction), 9)

    def _fraction(self, digits: str) -> float:
        if digits == "1000" and not self._has_one_width:  # 999.5 ms or more, rounded up
            return 1
        as_decimals, as_milliseconds = float(f"0.{digits}"), int(digits or 0) / 1000
        may_be_unpadded = len(digits) < 3 and not self._pads
        may_overflow = len(digits) == 4 and digits[0] != "0"
        if self._counts_milliseconds and as_decimals and (may_be_unpadded or may_overflow):
            raise reject(
                "bad_row",
                f"The fraction {digits} of a second may mean {as_decimals:g} s or "
                f"{as_milliseconds:g} s. Write it with three digits.",
            )
        return as_decimals
