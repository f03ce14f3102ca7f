"""From a table's records to rows."""

import functools
import re
from collections.abc import Iterator
from typing import Any

from soundshard.core.drops import DropError, reject, rejected
from soundshard.core.errors import SoundshardError, quoted
from soundshard.core.row import Row
from soundshard.core.unicode import nfc
from soundshard.sources.files import reject_invalid_name
from soundshard.sources.lines import read_lines
from soundshard.sources.manifest.columns import Columns, assign, column_key, shown
from soundshard.sources.manifest.guesses import Guesses, claims
from soundshard.sources.manifest.paths import PathResolver, clean_path
from soundshard.sources.manifest.table import Number, RawRow, Table, as_text, label_name
from soundshard.sources.manifest.times import TIMES, TimeReader, seconds_in
from soundshard.storage import Entry, StorageError

_CHANNEL = re.compile(r"(\d{1,4})(?:[.,]0+)?", re.ASCII)
_LABEL_ID = re.compile(r"\d{1,6}", re.ASCII)
_ITEM = r"""'([^'\\]*+)'|"([^"\\]*+)\""""
_PRINTED_LIST = re.compile(rf"\[\s*+(?:(?:{_ITEM})[\s,]*+)*\]")


class RowMaker:
    def __init__(self, table: Table, paths: PathResolver) -> None:
        self._table, self._paths = table, paths
        self._label_names = {number: label for label, number in table.label_ids.items()}
        self._columns_of = functools.lru_cache(maxsize=1024)(self._assign)
        self._labels_of = functools.lru_cache(maxsize=4096)(self._labels)
        self._latest: tuple[Any, str, Entry | None] = object(), "", None
        guesses = Guesses(table, sample := table.sample())
        self._options, self._cuts = table.options.with_columns(guesses.settings), guesses.cuts
        self._is_nemo = column_key(guesses.taken["path"]) in ("audiofilepath", "audiofilename")
        cells = list(filter(None, map(self._sampled, sample)))
        self._times = TimeReader((row[role] for row in cells for role in TIMES), table.delimiter)
        paths.settle([row["path"] for row in cells])
        guesses.check_lengths(map(self.row, sample))

    def rows(self) -> Iterator[Row]:
        if early := self._paths.note():
            self._table.note(early)
        yield from map(self.row, self._table.records)
        if not early and (note := self._paths.note()):
            self._table.note(note)

    def row(self, record: RawRow) -> Row:
        origin = f"{self._table.name}:{record.line}"
        row = Row(origin, "", origin)
        try:
            self._fill(row, record)
        except DropError as error:
            row.drop = error.drop
        except RecursionError:
            row.drop = rejected("bad_row", "The row is nested too deeply.")
        return row if row.path.isascii() else reject_invalid_name(row)

    def _assign(self, names: tuple[str, ...]) -> Columns:
        try:
            return assign(names, self._options, "This row")
        except SoundshardError as error:
            raise reject("bad_row", str(error)) from None

    def _sampled(self, record: RawRow) -> dict[str, str]:
        try:
            cells = self._columns_of(record.names).cells(record.cells)
            times = {role: _text(cells.get(role)) for role in TIMES}
            return times | {"path": _path(cells.get("path"))}
        except (DropError, RecursionError):
            return {}

    def _fill(self, row: Row, record: RawRow) -> None:
        """Fields are set as they are read, so that a faulty row is still known by the others."""
        columns, values = self._columns_of(record.names), record.cells
        cells = columns.cells(values)
        if record.problem:
            if path := self._sampled(record).get("path", ""):
                row.path = self._paths.absolute(path)
            raise reject("bad_row", record.problem)
        latest, path, entry = self._latest
        if (cell := cells.get("path")) != latest:  # the rows of one recording mostly come in turn
            entry = self._paths.find(path := _path(cell), cell if type(cell) is str else "")
            self._latest = cell, path, entry
        self._paths.attach(row, path, entry)
        if "split" in cells:
            row.split = _text(cells["split"])
        if given_id := "id" in cells and _text(cells["id"]):
            row.id = given_id
        if "channel" in cells and (channel := _text(cells["channel"])):
            if not (number := _CHANNEL.fullmatch(channel)):
                remedy = "If the column means something else, ignore it with --column channel=."
                raise reject("bad_row", f"{quoted(channel)} is no channel from 0 on. {remedy}")
            row.channel = int(number[1])
        if self._cuts or "offset" in cells or "end" in cells:
            offset, duration, end = map(_text, map(cells.get, TIMES))
            duration = "" if self._is_nemo and not duration.strip("0.") else duration  # to the end
            has_units = columns.units and (offset or duration or end)
            scales = _scales(row, columns.units) if has_units else {}
            row.offset, row.duration = self._times.span((offset, duration, end), scales)
        if not given_id:
            row.id = default_id(self._paths.relative(path), row.channel, row.offset)
        if "label" in cells:
            label = cells["label"]
            row.labels = (self._labels_of if type(label) is str else self._labels)(label)
        if "label_id" in cells:
            self._number_labels(row, _name(cells["label_id"]))
        if "speaker" in cells:
            row.speaker = _name(cells["speaker"]) or None
        if "text" in cells and (text := _text(cells["text"])):
            row.text = (self._read_text(text) or None) if columns.text_is_a_file else text
        if columns.wanted:
            wanted = columns.wanted.items()
            row.columns = {name: "" if i is None else _text(values[i]) for name, i in wanted}

    def _labels(self, cell: Any) -> tuple[str, ...]:
        if not isinstance(cell, list | dict):
            if not _PRINTED_LIST.fullmatch(text := _name(cell)):  # as pandas saves a list
                return self._options.split_labels(text) if text else ()
            cell = [single or double for single, double in re.findall(_ITEM, text)]
        if isinstance(cell, dict) or any(isinstance(item, list | dict) for item in cell):
            raise reject("bad_row", 'Labels should be text or a list of text, such as ["a", "b"].')
        return tuple(filter(None, map(label_name, map(_name, cell))))

    def _number_labels(self, row: Row, cell: str) -> None:
        numbers = re.findall(r"[^\s,;\[\]]+", cell)
        row.labels = row.labels or tuple(numbers)
        fits = len(numbers) == len(row.labels) and all(map(_LABEL_ID.fullmatch, numbers))
        for label, number in zip(row.labels, map(int, numbers), strict=True) if fits else ():
            fits &= self._table.label_ids.setdefault(label, number) == number
            fits &= self._label_names.setdefault(number, label) == label
        if not fits:
            remedy = "Give each label its own, or ignore the ids with --column label_id=."
            raise reject("bad_row", f"{quoted(cell)} is no id for {shown(row.labels)}. {remedy}")

    def _read_text(self, cell: str) -> str:
        entry = self._paths.find(clean_path(cell))
        if entry is None or entry.size > self._options.limits.line_bytes:
            cause = "is over limits.line_bytes" if entry else "does not exist"
            raise reject("bad_row", f"The text file {quoted(cell)} {cause}.")
        try:
            return _text(" ".join(line for _, line in read_lines(entry.path, self._options)))
        except StorageError:
            raise
        except SoundshardError as error:
            raise reject("bad_row", str(error)) from None


def default_id(path: str, channel: int | None, offset: float | None) -> str:
    path = path if channel is None else f"{path}#{channel}"
    return path if offset is None else f"{path}@{repr(offset).removesuffix('.0')}"


def _scales(row: Row, units: dict[str, str]) -> dict[str, float]:
    """The seconds in the unit of each time."""
    rate = 1
    if {"samples", "frames"}.intersection(units.values()) and not (rate := claims(row)[0]):
        message = "Its times are in samples, and its sample rate cannot be read."
        raise DropError(row.drop or rejected("undecodable", message))
    return {role: seconds_in(unit, rate) for role, unit in units.items()}


def _text(cell: Any) -> str:
    text = (cell if isinstance(cell, str) else "" if cell is None else as_text(cell)).strip()
    return text if text.isascii() else nfc(text)


def _name(cell: Any) -> str:
    """pandas writes the number 7 as 7.0 once its column has a gap."""
    return cell.removesuffix(".0") if type(cell) is Number else _text(cell)


def _path(cell: Any) -> str:
    if type(cell) is not str:
        cell = cell.get("path", cell) if isinstance(cell, dict) else cell  # Hugging Face's audio
        if isinstance(cell, list | dict):
            raise reject("bad_row", "The path should be text that names one file.")
        cell = as_text(cell)
    if not (path := cell.strip()):
        raise reject("bad_row", "The row has no path. Add one or remove the row.")
    return clean_path(path)
