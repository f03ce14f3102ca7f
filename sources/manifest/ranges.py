"""Finds the columns that select a time range of each file.

Columns with plain names, such as `begin_ms` and `end_ms`, are given their roles. If any other
column may be a start or an end, the run stops: whole files would be the wrong records.
"""

import functools
import itertools
import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from soundshard.core.errors import SoundshardError, quoted
from soundshard.core.row import Row
from soundshard.sources.manifest import times
from soundshard.sources.manifest.choices import Choice, flags, offer
from soundshard.sources.manifest.columns import shown
from soundshard.sources.manifest.lengths import PADDING_SECONDS, DurationCheck, audio_header
from soundshard.sources.manifest.roles import Roles
from soundshard.sources.manifest.sample import Sample, numbers_in
from soundshard.sources.manifest.table import Table
from soundshard.sources.manifest.times import time_hint, time_role, unit_of

_FILES_OPENED = 3
_COLUMNS_PAIRED = 20
_OVERSHOOT_SECONDS = 0.5  # a range may end this far beyond its file, and still be a range
_OTHER_RECORDING = {"orig", "original", "source", "src", "video", "youtube", "yt"}
_WHOLE_FILES = Choice(flags(offset=""), "for whole files")


class _File(NamedTuple):
    """One of the first rows, whose file exists."""

    row: Row
    cells: dict[str, Any]

    def seconds(self, name: str) -> float | None:
        """The time in one of the row's cells."""
        rate = audio_header(self.row).sample_rate or 1
        numbers = numbers_in(self.cells, [name])
        return numbers[0] * times.seconds_in(unit_of(name), rate) if numbers else None

    def margins(self, columns: dict[str, str]) -> tuple[float, float] | None:
        """The seconds of the file before and after the range that these roles would select."""
        found = {role: self.seconds(name) for role, name in columns.items()}
        length = audio_header(self.row).seconds
        if None in found.values() or not length:
            return None
        start = found.get("offset") or 0
        end = start + (found["duration"] or 0) if "duration" in found else found.get("end", length)
        return start, length - (end or 0)


class RangeFinder:
    """Call `assign_roles` first, and `check_against_files` once rows can be made."""

    def __init__(self, table: Table, sample: Sample, roles: Roles) -> None:
        self._table = table
        self._sample = sample
        self._roles = roles
        self._numeric: list[str] = []  # the columns without a role whose cells look like times

    def assign_roles(self) -> None:
        roles = self._roles
        numeric = self._find_numeric_columns()
        self._take_plain_names(numeric)
        spare = (name for name in numeric if name in roles.spare)
        self._numeric = sorted(spare, key=lambda name: not time_hint(name))
        if "offset" in roles.taken and roles.is_open("end", "duration"):
            self._refuse_other_half(roles.taken["offset"], "end")
        elif "end" in roles.taken and roles.is_open("offset"):
            self._refuse_other_half(roles.taken["end"], "offset")
        elif roles.is_open("offset", "end"):
            self._refuse_hinted_range()
        self._settle_units()

    def check_against_files(self, rows: Iterable[Row]) -> None:
        """Compare the times with the headers of a few files. `rows` are those of the sample."""
        roles = self._roles
        pairs = zip(rows, self._sample.rows, strict=True)
        files = (_File(row, cells) for row, cells in pairs if not row.drop)
        if "offset" in roles.taken and "offset" not in roles.chosen:
            self._refuse_if_cut_already(file.row for file in files)
        elif roles.is_open("offset", "end") and self._numeric:
            first_files = list(itertools.islice(files, _FILES_OPENED))
            self._refuse_start_of_duration(first_files)
            self._refuse_unnamed_range(first_files)

    def duration_check(self) -> DurationCheck | None:
        """The check that each row needs if the table has a duration and no start."""
        column = self._duration_column()
        if not column or "duration" in self._roles.chosen:
            return None
        if not self._roles.is_open("offset") or "end" in self._roles.taken:
            return None
        return DurationCheck(self._table, column, self._sample.cells[column])

    def _duration_column(self) -> str:
        named = (name for name in self._numeric if time_hint(name) == "duration")
        plainest = max(named, key=lambda name: bool(time_role(name)), default="")
        return self._roles.taken.get("duration") or plainest

    def _find_numeric_columns(self) -> list[str]:
        taken = self._roles.taken.keys() & set(times.TIMES)
        has_start_or_end = bool(taken - {"duration"})
        lacks_a_half = has_start_or_end and len(taken) == 1
        found = []
        for name in self._roles.spare:
            if name in self._roles.kept and not has_start_or_end:
                continue
            count = len(self._sample.numbers(name))
            # Faulty cells must reject their rows, and not hide the column.
            is_plainly_named = time_role(name) and (count or lacks_a_half)
            if is_plainly_named or 2 * count > len(self._sample.cells[name]):
                found.append(name)
        return found

    def _take_plain_names(self, numeric: list[str]) -> None:
        roles = self._roles
        named = {role: [n for n in numeric if time_role(n) == role] for role in times.TIMES}
        has_end = bool(named["end"]) or not roles.is_open("end")
        for role in "offset", "end":
            if role not in roles.chosen:
                holder = [roles.taken[role]] if role in roles.taken else []
                self._refuse_competing(role, holder + named[role], has_end)
        ending = "end" if named["end"] else "duration"
        has_other_time = named[ending] or roles.taken.keys() & set(times.TIMES)
        if roles.is_open("offset") and named["offset"] and has_other_time:
            roles.take("offset", named["offset"][0])
        if "offset" in roles.taken and roles.is_open("end", "duration") and named[ending]:
            self._refuse_competing(ending, named[ending], has_end=True)
            roles.take(ending, named[ending][0])

    def _refuse_competing(self, role: str, names: list[str], has_end: bool) -> None:
        """Stop if several columns are named for one role, and their numbers differ."""
        for other in names[1:]:
            pair = names[0], other
            if all(a == b for a, b in self._sample.numbers(*pair)):
                continue
            # Beside an onset, a plain offset is where the sound ends.
            ends = [name for name in pair if not time_hint(re.sub("(?i)offset", "", name))]
            if len(ends) == 1 and not has_end:
                (start,) = set(pair) - set(ends)
                choices = [self._choice(offset=start, end=ends[0]), self._choice(offset=ends[0])]
                raise self._error(f"{quoted(ends[0])} may be where a clip ends", choices)
            if unit_of(names[0]) == unit_of(other):
                choices = [self._choice(**{role: name}) for name in names]
                raise self._error(f"{shown(names)} could each be the {role}", choices, None)

    def _refuse_other_half(self, known: str, missing_role: str) -> None:
        """Stop if a range has only a start or an end, and another column may complete it."""
        choices = []
        for name in self._numeric:
            hint = time_hint(name)
            in_order = (known, name) if missing_role == "end" else (name, known)
            is_in_order = self._is_before(*in_order)
            has_fractions = re.search("[.,:]", "".join(self._sample.cells[name]))
            looks_like_time = is_in_order or unit_of(name) or has_fractions
            if not hint and (name in self._roles.kept or not looks_like_time):
                continue
            if missing_role == "offset" or (is_in_order and hint != "duration"):
                choices.append(self._choice(**{missing_role: name}))
            if missing_role == "end":
                choices.append(self._choice(duration=name))
                if not hint and not is_in_order and "offset" in times.words(known):
                    choices.append(self._choice(offset=name, end=known))
        if choices:
            problem = f"{quoted(known)} is half of a time range, and another column may be the rest"
            side = "to the end" if missing_role == "end" else "from the start"
            neither = Choice(flags(**{missing_role: ""}), f"to read {side} of each file")
            raise self._error(problem, choices, neither)

    def _refuse_hinted_range(self) -> None:
        """Stop at names such as `call_start` and `call_end`, whatever the files are like."""
        starts, ends = (
            [name for name in self._numeric if time_hint(name) == role]
            for role in ("offset", "end")
        )
        hinted = starts + ends
        if all(map(_is_in_other_recording, hinted)):
            return
        pairs = [(start, end) for start, end in self._ordered_pairs() if {start, end} & {*hinted}]
        pairs = list(itertools.product(starts, ends)) or pairs
        choices = [self._choice(offset=start, end=end) for start, end in pairs]
        if duration := self._duration_column():
            choices += [self._choice(offset=start, duration=duration) for start in starts]
        if not choices:
            plain = (name for name in hinted if time_role(name))
            choices = [self._choice(**{time_role(name): name}) for name in plain]
        if choices:
            raise self._error(f"{shown(hinted)} may select a part of each file", choices)

    def _settle_units(self) -> None:
        """A duration in seconds shows what a start and an end without a unit are counted in."""
        named = {role: self._roles.taken.get(role, "") for role in times.TIMES}
        start, length, end = named.values()
        if in_frames := {role: name for role, name in named.items() if unit_of(name) == "frames"}:
            raise self._table.error(
                f"its times count frames. If a frame is one sample, pass {_time_flags(in_frames)}. "
                "Otherwise write them as seconds."
            )
        if unit_of(start) or unit_of(end):
            return
        scale = 1000 if unit_of(length) == "ms" else 1
        triples = self._sample.numbers(start, end, length)
        rates = sorted(scale * (stop - begin) / span for begin, stop, span in triples if span)
        rate = rates[len(rates) // 2] if rates else 1
        if unit := "samples" if rate > 3000 else "ms" if 900 < rate < 1100 else "":
            self._roles.settings |= {"offset": f"{{{start}}} {unit}", "end": f"{{{end}}} {unit}"}
            self._table.note(f"by its durations, {shown([start, end])} count {unit}.")

    def _refuse_if_cut_already(self, rows: Iterable[Row]) -> None:
        """Some corpora give the place of each clip in a recording that they do not include."""
        late = (row for row in rows if row.duration and (row.offset or 0) > 0.05)
        gaps = (abs(audio_header(row).seconds - (row.duration or 0)) for row in late)
        if max(itertools.islice(gaps, _FILES_OPENED), default=1) < 0.025:
            raise self._table.error(
                "the first files are just as long as their time ranges, so they seem to be cut "
                "already. Pass --column offset= --column end= to read them whole, or "
                f"{flags(offset=self._roles.taken['offset'])} to cut them."
            )

    def _refuse_start_of_duration(self, files: list[_File]) -> None:
        """A duration that is well short of its file may have a start, under whatever name."""
        duration = self._duration_column()
        if not duration or not _selects_a_part(files, {"duration": duration}, leaving=1):
            return
        names = (name for name in self._numeric if time_hint(name) != "duration")
        ranges = ({"offset": name, "duration": duration} for name in names)
        choices = [self._choice(**it) for it in ranges if _selects_a_part(files, it)]
        if choices:
            choices.append(self._choice(duration=duration))
            problem = f"the files outlast {quoted(duration)}, and another column may be the start"
            raise self._error(problem, choices)

    def _refuse_unnamed_range(self, files: list[_File]) -> None:
        """Two numbers that lie in order within each file may be a range, in any language."""
        ranges = []
        ordered = self._ordered_pairs()
        for start, other in itertools.combinations(self._columns_to_pair(), 2):
            if (start, other) in ordered:
                ranges.append({"offset": start, "end": other})
            if (start, other) in ordered or self._are_times(start, other):
                ranges.append({"offset": start, "duration": other})
        hinted = (name for name in self._numeric if time_hint(name) in ("offset", "end"))
        halves = [{time_hint(name): name} for name in hinted]
        selects_a_part = functools.partial(_selects_a_part, files)
        ranges = list(filter(selects_a_part, ranges))
        if len(halves) == 1:
            ranges += filter(selects_a_part, halves)
        if any("duration" not in it or self._are_times(*it.values()) for it in ranges):
            names = list(dict.fromkeys(name for it in ranges for name in it.values()))
            choices = [self._choice(**it) for it in ranges]
            raise self._error(f"{shown(names)} may select a part of each file", choices)

    def _columns_to_pair(self) -> list[str]:
        names = [name for name in self._numeric if time_hint(name) != "duration"]
        return sorted(names[:_COLUMNS_PAIRED], key=self._table.header.index)

    def _ordered_pairs(self) -> list[tuple[str, str]]:
        pairs = itertools.combinations(self._columns_to_pair(), 2)
        return [pair for pair in pairs if self._is_before(*pair)]

    def _is_before(self, first: str, second: str) -> bool:
        """Whether one column is less than the other. A few faulty rows do not hide that."""
        pairs = self._sample.numbers(first, second)
        return sum(a < b for a, b in pairs) >= 0.9 * len(pairs)

    def _are_times(self, *names: str) -> bool:
        """Whether a unit in their names, or a clock's colon in their cells, says so."""
        return all(times.says_time(name) or ":" in self._sample.cells[name][0] for name in names)

    def _choice(self, **columns: str) -> Choice:
        in_frames = "frames" in map(unit_of, columns.values())
        caveat = ", if a frame is one sample" if in_frames else ""
        return Choice(_time_flags(columns), self._sample.shown(*columns.values()) + caveat)

    def _error(
        self, problem: str, choices: Sequence[Choice], last: Choice | None = _WHOLE_FILES
    ) -> SoundshardError:
        return self._table.error(offer(f"{problem}. Choose:", choices, last))


def _selects_a_part(
    files: list[_File], columns: dict[str, str], leaving: float = PADDING_SECONDS
) -> bool:
    """Whether a range lies within each file, and leaves out `leaving` seconds of some file."""
    margins = [found for file in files if (found := file.margins(columns))]
    lengths = [audio_header(file.row).seconds for file in files if file.margins(columns)]
    left_out = [before + after for before, after in margins]
    fits = all(after > -_OVERSHOOT_SECONDS for _, after in margins)
    has_audio = all(gap < length for gap, length in zip(left_out, lengths, strict=True))
    return fits and has_audio and any(gap >= leaving for gap in left_out)


def _is_in_other_recording(column: str) -> bool:
    """Whether its name says that it is a time in the recording that a clip was cut from."""
    return not _OTHER_RECORDING.isdisjoint(times.words(column))


def _time_flags(columns: dict[str, str]) -> str:
    in_samples = {
        role: f"{{{name}}} samples" for role, name in columns.items() if unit_of(name) == "frames"
    }
    return flags(**columns | in_samples)
