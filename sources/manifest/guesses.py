"""Check the columns' roles against the first rows, and look at the columns that are left over.

A column whose name and cells agree on a role gets it. One that would change the records if it had
a role stops the run, with the flags that settle it either way.
"""

import functools
import itertools
import re
from collections.abc import Iterable, Sequence
from typing import Any

from soundshard.core.errors import UsageError, closest, quoted
from soundshard.core.row import Row
from soundshard.sources.manifest import columns, times
from soundshard.sources.manifest.columns import column_key, flags, shown
from soundshard.sources.manifest.table import SPLIT_WORDS, RawRow, Table, as_text, names_audio
from soundshard.sources.manifest.times import time_hint, time_role, unit_of

_NAMED = {
    "text": r"(raw|norm\w*|orig\w*|clean\w*|ref\w*|target|tgt|full|gt)?"
    r"(te?xt|transcri\w+|trans|words|wrd|utterance|caption|sentence)(tn|raw|norm\w*|text)?",
    "speaker": r"(speaker|spkr?|talker|reader)(id|idx|label|name|no|code)?",
    "label_id": r"target|(class|label|category)(id|idx|index)",
}
_WHOLE = "to cut there, or --column offset= for whole files."
_FILES_OPENED = 3

_Files = list[tuple[Row, dict[str, Any]]]  # the first rows, with their cells


class Guesses:
    """`settings` is --column with the guesses. Raises where a table can be read in two ways."""

    def __init__(self, table: Table, sample: Sequence[RawRow]) -> None:
        self._table, header = table, table.header
        self._columns = found = columns.assign(header, table.options, table.name)
        if lacks := [f"{quoted(c)} for {use}.{closest(c, header)}" for c, use in found.absent]:
            problems = " ".join(f"{table.name} has no column {lack}" for lack in lacks)
            raise UsageError(f"{problems} It has {shown(header)}.")
        self._chosen, self.taken = columns.chosen_columns(table.options), found.names
        self.settings = dict(self._chosen)
        self._rows = [{} if record.problem else record.named for record in sample]
        self._cells = {n: [c for row in self._rows if (c := _plain(row.get(n)))] for n in header}
        unused = [name for index, name in enumerate(header) if name and index not in found.used]
        self._spare = [name for name in unused if self._cells[name]]
        self._kept = {header[i] for i in found.wanted.values() if i is not None}
        if "path" not in self.taken:
            keys = [key for row in self._rows[:20] for key in _keys_of_audio(row, 4)]
            example = flags(path=keys[0]) if keys else "--column 'path=audio/{id}.wav'"
            remedy = f"Pass --column path=NAME, as in {example}, or name the folder of the audio."
            raise table.error(f"no column of audio paths is among {shown(header)}. {remedy}")
        self._others()
        self._range()
        self._units()
        self.cuts = bool(self.taken.keys() & {"offset", "end"} or self._chosen.get("duration"))
        unused = [name for name in unused if name not in (*self._kept, *self.taken.values())]
        table.unused = frozenset(unused)
        self._describe(unused)

    def _describe(self, unused: list[str]) -> None:
        renamed = [(n, r) for r, n in self.taken.items() if column_key(n) not in (r, f"{r}s")]
        if renamed:
            self._table.note(f"read {', '.join(f'{quoted(n)} as {r}' for n, r in renamed)}.")
        if unused:
            remedy = "--column ROLE=NAME gives a column a role, and output.keep_columns stores it."
            self._table.note(f"not used: {shown(unused)}. {remedy}")
        if "duration" in self.taken and not self.cuts:
            remedy = f"To cut files to it, pass {flags(duration=self.taken['duration'])}."
            self._table.note(f"a duration without an offset only describes the file. {remedy}")

    def _is_open(self, *roles: str) -> bool:
        return not any(role in self.taken or role in self._chosen for role in roles)

    def _take(self, role: str, column: str) -> None:
        self.taken[role] = self.settings[role] = column
        self._spare.remove(column)

    def _others(self) -> None:
        for role in filter(self._is_open, _NAMED):
            named = [name for name in self._spare if re.fullmatch(_NAMED[role], column_key(name))]
            if len(found := [name for name in named if self._suits(role, name)]) == 1:
                self._take(role, found[0])
            elif found and role == "text":
                remedy = f"Pass {flags(text=found[-1])} or the like, or --column text= for none."
                raise self._table.error(f"{shown(found)} could each be the text. {remedy}")
        for column, cells in [(n, self._cells[n]) for n in self._spare if n not in self._kept]:
            are_splits = all(re.fullmatch(SPLIT_WORDS, cell, re.I) for cell in cells)
            if self._is_open("split") and are_splits and len(set(cells)) > 1:
                self._take("split", column)
            elif self._is_open("text", "label") and 2 * sum(map(is_prose, cells)) > len(cells):
                remedy = f"Pass {flags(text=column)}, or --column text= if that is meant."
                self._table.warn(f"no row has text, but {quoted(column)} holds sentences. {remedy}")

    def _suits(self, role: str, column: str) -> bool:
        cells, label = self._cells[column], self.taken.get("label", "")
        if role == "label_id":
            pairs = {(_plain(row.get(label)), _plain(row.get(column))) for row in self._rows if row}
            is_one_to_one = len(pairs) == len(dict(pairs)) == len(set(cells))
            return is_one_to_one and all(re.fullmatch(r"[^,]+,\d{1,4}", ",".join(p)) for p in pairs)
        is_text = any(map(str.isalpha, "".join(cells))) and not cells[0].endswith(".txt")
        return role == "speaker" or (is_text and column not in self._kept)

    def _numbers(self, *names: str) -> list[list[float]]:
        """Of the rows in which each of these columns looks like a time."""
        return [found for row in self._rows if (found := _numbers(row, names))]

    def _is_beyond(self, column: str, half: str, side: str) -> bool:
        return all(a > b if side == "end" else a < b for a, b in self._numbers(column, half))

    def _range(self) -> None:
        taken, have = self.taken, self.taken.keys() & set(times.TIMES)
        has_half, timed = bool(have - {"duration"}), []
        for name in (name for name in self._spare if has_half or name not in self._kept):
            count = len(self._numbers(name))
            # Faulty cells must reject their rows, and not hide the column.
            is_plain = time_role(name) and (count or (has_half and len(have) == 1))
            if is_plain or 2 * count > len(self._cells[name]):
                timed.append(name)
        named = {role: [n for n in timed if time_role(n) == role] for role in times.TIMES}
        for role in (role for role in ("offset", "end") if role not in self._chosen):
            found = [taken[role], *named[role]] if role in taken else named[role]
            self._refuse_rivals(role, found, has_end=bool(named["end"]) or not self._is_open("end"))
        ending = "end" if named["end"] else "duration"
        if self._is_open("offset") and named["offset"] and (have or named[ending]):
            self._take("offset", named["offset"][0])
        if "offset" in taken and self._is_open("end", "duration") and named[ending]:
            self._take(ending, named[ending][0])
        self._timed = sorted((n for n in timed if n in self._spare), key=lambda n: not time_hint(n))
        if "offset" in taken and self._is_open("end", "duration"):
            self._refuse_half(taken["offset"], "end")
        elif "end" in taken and self._is_open("offset"):
            self._refuse_half(taken["end"], "offset")
        elif self._is_open("offset", "end"):
            self._refuse_whole()

    def _refuse_rivals(self, role: str, found: list[str], has_end: bool) -> None:
        for pair in ([found[0], rival] for rival in found[1:]):
            if all(a == b for a, b in self._numbers(*pair)):
                continue
            # Beside an onset, a plain offset is where the sound goes off.
            ends = [n for n in pair if not has_end and not time_hint(re.sub("(?i)offset", "", n))]
            if len(ends) == 1:
                remedy = f"Pass {flags(offset=pair[pair[0] == ends[0]], end=ends[0])} {_WHOLE}"
                raise self._table.error(f"{quoted(ends[0])} may be where a clip ends. {remedy}")
            if unit_of(pair[0]) == unit_of(pair[1]):
                remedy = f"Pass {' or '.join(flags(**{role: name}) for name in pair)}."
                raise self._table.error(f"{shown(pair)} could each be the {role}. {remedy}")

    def _refuse_half(self, half: str, lack: str) -> None:
        for column in self._timed:
            is_beyond = self._is_beyond(column, half, lack)
            is_timelike = unit_of(column) or re.search("[.,:]", "".join(self._cells[column]))
            if time_hint(column) or (column not in self._kept and (is_beyond or is_timelike)):
                is_length = lack == "end" and (not is_beyond or time_hint(column) == "duration")
                role = "duration" if is_length else lack
                remedy = f"Pass {_time_flags(**{role: column})}, or --column {lack}= if it is not."
                if role == "end":
                    remedy += " For a length, write duration=."
                elif is_length and "offset" in times.words(half) and not time_hint(column):
                    remedy += f" For an onset, pass {_time_flags(offset=column, end=half)}."
                cause = f"{quoted(half)} is half of a time range, and {quoted(column)}"
                raise self._table.error(f"{cause} may be the other. {remedy}")

    def _refuse_whole(self) -> None:
        hinted = {time_hint(name): name for name in reversed(self._timed)}
        if hints := {role: hinted[role] for role in ("offset", "end") if role in hinted}:
            first, side = next(iter(hints.values())), "end" if "offset" in hints else "offset"
            others = (name for name in self._timed if name != first)
            has_partner = any(time_hint(n) or self._is_beyond(n, first, side) for n in others)
            is_range = has_partner or time_role(first) or "duration" in self.taken
            doubt = f"{quoted(first)} may select a part of each file. Pass {_time_flags(**hints)}"
            if is_range and not all(map(_is_elsewhere, hints.values())):
                raise self._table.error(f"{doubt} {_WHOLE}")
            self._table.warn(f"{doubt} {_WHOLE}")

    def _units(self) -> None:
        """A duration in seconds shows what a start and an end without a unit are counted in."""
        named = {role: self.taken.get(role, "") for role in times.TIMES}
        start, length, end = named.values()
        if frames := {role: name for role, name in named.items() if unit_of(name) == "frames"}:
            raise self._table.error(f"its times count frames. Pass {_time_flags(**frames)}.")
        scale = 1000 if unit_of(length) == "ms" else 1
        rates = sorted(scale * (b - a) / c for a, b, c in self._numbers(start, end, length) if c)
        rate = rates[len(rates) // 2] if rates and not (unit_of(start) or unit_of(end)) else 1
        if unit := "samples" if rate > 3000 else "ms" if 900 < rate < 1100 else "":
            self.settings |= {"offset": f"{{{start}}} {unit}", "end": f"{{{end}}} {unit}"}
            self._table.note(f"by its durations, {shown([start, end])} count {unit}.")

    def check_lengths(self, rows: Iterable[Row]) -> None:
        """Hold the times against the headers of a few files. `rows` are those of the sample."""
        found = ((row, cells) for row, cells in zip(rows, self._rows, strict=True) if not row.drop)
        if "offset" in self.taken and "offset" not in self._chosen:
            # Some corpora give the place of each clip in a recording that they do not include.
            late = (row for row, _ in found if row.duration and (row.offset or 0) > 0.05)
            gaps = (abs(claims(row)[1] - (row.duration or 0)) for row in late)
            if max(itertools.islice(gaps, _FILES_OPENED), default=1) < 0.025:
                raise self._table.error(
                    "the first files are just as long as their time ranges, so they seem to be cut "
                    "already. Pass --column offset= --column end= to read them whole, or "
                    f"{flags(offset=self.taken['offset'])} to cut them."
                )
        elif self._is_open("offset", "end") and self._timed:
            lengths = (name for name in self._timed if time_hint(name) == "duration")
            files = list(itertools.islice(found, _FILES_OPENED))
            if length := self.taken.get("duration") or next(lengths, ""):
                self._refuse_start(length, files)
            self._doubt_range(files)

    def _refuse_start(self, length: str, files: _Files) -> None:
        """A duration that leaves over a second of its file has a start, under whatever name."""
        for name in (n for n in self._timed if time_hint(n) != "duration" and not _is_elsewhere(n)):
            spans = [_margins(row, cells, name, length) for row, cells in files]
            if any(a and a + b > 1 for a, b in spans) and all(b > -0.5 for _, b in spans):
                cause = f"the files outlast {quoted(length)}, and {quoted(name)} may be a start"
                remedy = f"Pass {_time_flags(offset=name, duration=length)} {_WHOLE}"
                raise self._table.error(f"{cause}. {remedy}")

    def _doubt_range(self, files: _Files) -> None:
        """Two neighbours that lie in order within each file may be a range, in any language."""
        unknown = (name for name in self._timed if not (time_hint(name) or _is_elsewhere(name)))
        for start, end in itertools.pairwise(unknown):
            if self._is_beyond(end, start, "end"):
                as_length = (_margins(*file, start, end) for file in files)
                spans = [(before, before + after) for before, after in as_length]
                if any(a + b > 1 for a, b in spans) and all(b > -0.5 for _, b in spans):
                    doubt = f"{shown([start, end])} may select a part of each file."
                    doubt += f" Pass {_time_flags(offset=start, end=end)} {_WHOLE}"
                    if self._are_times(start, end):
                        raise self._table.error(doubt)
                    self._table.warn(doubt)

    def _are_times(self, *pair: str) -> bool:
        """By a unit, a clock's colon, or a file that has several. Else they may be votes."""
        if all(times.says_time(name) or ":" in self._cells[name][0] for name in pair):
            return True
        parts = {(self._path_in(row), *_numbers(row, pair)) for row in self._rows if row}
        return len(parts) > len({part[0] for part in parts})

    def _path_in(self, row: dict[str, Any]) -> str:
        return as_text(self._columns.cells([*map(row.get, self._table.header)])["path"]).strip()


def may_matter(column: str) -> bool:
    """Whether a column is worth reading, by its name alone."""
    names = "|".join(["set", *_NAMED.values()])
    return bool(time_hint(column) or re.fullmatch(names, column_key(column)))


def is_prose(cell: str) -> bool:
    return cell.count(" ") >= 2 and any(map(str.isalpha, cell)) and not names_audio([cell])


def claims(row: Row) -> tuple[int, float]:
    """The sample rate and the seconds in the header of a row's file, or zeros."""
    return (0, 0) if row.drop else _header(row.path, row.size, row.stamp)


@functools.lru_cache(maxsize=64)
def _header(path: str, size: int, stamp: str) -> tuple[int, float]:
    from soundshard.processing.audio.decode import claimed_rate, claimed_seconds

    whole = Row("", path, "", size=size, stamp=stamp)
    return claimed_rate(whole) or 0, claimed_seconds(whole) or 0


def _is_elsewhere(column: str) -> bool:
    """Whether its name says that it is a time in another recording."""
    marks = {"orig", "original", "source", "src", "video", "youtube", "yt"}
    return not marks.isdisjoint(times.words(column))


def _margins(row: Row, cells: dict[str, Any], *names: str) -> tuple[float, float]:
    """The seconds of a file before and after the range that a start and a length would give."""
    rate, seconds = claims(row)
    numbers = zip(_numbers(cells, names) or (0, 0), map(unit_of, names), strict=True)
    start, length = (number * times.seconds_in(unit, rate or 1) for number, unit in numbers)
    return start, seconds - start - length


def _numbers(cells: dict[str, Any], names: Sequence[str]) -> list[float]:
    found = (times.number_in(_plain(cells.get(name))) for name in names)
    numbers = [number for number in found if number is not None and number < times.MAX_SECONDS]
    return numbers if len(numbers) == len(names) else []


def _plain(cell: Any) -> str:
    return "" if isinstance(cell, list | dict) else as_text(cell).strip()


def _time_flags(**names: str) -> str:
    in_samples = {role: f"{{{n}}} samples" for role, n in names.items() if unit_of(n) == "frames"}
    return flags(**names | in_samples) + (" (if a frame is one sample)" if in_samples else "")


def _keys_of_audio(value: Any, depth: int) -> list[str]:
    """The dotted keys under which a row names audio files, the shallowest first."""
    items = value if isinstance(value, dict) else dict(enumerate(value[:1]))
    keys = [str(key) for key, item in items.items() if names_audio([item])]
    for key in (key for key in items if depth and isinstance(items[key], list | dict)):
        keys += [f"{key}.{rest}" for rest in _keys_of_audio(items[key], depth - 1)]
    return keys
