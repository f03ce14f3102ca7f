"""From a table's records to rows."""

import functools
import itertools
import re
import shlex
from collections.abc import Iterator, Sequence
from typing import Any

from soundshard.configs.errors import SoundshardError, printable, quoted
from soundshard.transforms.drops import DropError, reject, rejected
from soundshard.transforms.row import Row
from soundshard.transforms.sources.corpus import SourceOptions
from soundshard.transforms.sources.files import reject_invalid_name
from soundshard.transforms.sources.lines import file_name, read_lines
from soundshard.transforms.sources.manifest.columns import (
    TIMES,
    Columns,
    assign,
    chosen_columns,
    describe,
    require,
)
from soundshard.transforms.sources.manifest.jsonrows import Number, as_text
from soundshard.transforms.sources.manifest.paths import PathResolver, clean_path
from soundshard.transforms.sources.manifest.table import Record, Table, label_name, take_sample
from soundshard.transforms.sources.manifest.times import TimeReader
from soundshard.transforms.storage import StorageError
from soundshard.transforms.unicode import nfc

_CHANNEL = re.compile(r"(\d{1,4})(?:[.,]0+)?", re.ASCII)
_ITEM = r"""'([^'\\]*+)'|"([^"\\]*+)\""""
_PRINTED_LIST = re.compile(rf"\[\s*+(?:(?:{_ITEM})[\s,]*+)*\]")


class RowMaker:
    def __init__(self, table: Table, path: str, options: SourceOptions) -> None:
        self._table = table
        self._options = options
        self._name = name = file_name(path)
        self._columns_of = functools.lru_cache(maxsize=1024)(self._assign)
        self._sample = take_sample(table.records)

        columns = assign(table.header, options, name)
        require(columns, table.header, options, name)
        table.notes.extend(describe(columns, table.header, name))
        self._cuts = bool(columns.roles.keys() & {"offset", "end"})
        self._cuts |= bool(chosen_columns(options).get("duration"))
        if "duration" in columns.roles and not self._cuts:
            column = printable(shlex.quote(table.header[columns.roles["duration"]]))
            table.notes.append(
                f"{name}: a duration without an offset column only describes the file, which is "
                f"read whole. To cut files to it, pass --column duration={column}."
            )

        cells = [self._sampled(record) for record in self._sample]
        times = (row[role] for row in cells if row for role in TIMES)
        self._times = TimeReader(times, table.delimiter)
        paths = [row["path"] for row in cells if row]
        self._paths = PathResolver(path, options.audio_root, paths)
        self._has_noted_root = False
        self._note_root()

    def rows(self) -> Iterator[Row]:
        for record in itertools.chain(self._sample, self._table.records):
            origin = f"{self._name}:{record.line}"
            row = Row(origin, "", origin)
            try:
                self._fill(row, record)
            except DropError as error:
                row.drop = error.drop
            except RecursionError:
                row.drop = rejected("bad_row", "The row is nested too deeply.")
            yield row if row.path.isascii() else reject_invalid_name(row)
        self._note_root()

    def _note_root(self) -> None:
        if not self._has_noted_root and (note := self._paths.note()):
            self._table.notes.append(f"{self._name}: {note}")
            self._has_noted_root = True

    def _assign(self, names: tuple[str, ...]) -> Columns:
        try:
            return assign(names, self._options, "This row")
        except SoundshardError as error:
            raise reject("bad_row", str(error)) from None

    def _sampled(self, record: Record) -> dict[str, Any]:
        try:
            roles = self._columns_of(record.names).roles
            cells = {role: record.cells[index] for role, index in roles.items()}
            times = {role: _text(cells.get(role)) for role in TIMES}
            return times | {"path": _path(cells.get("path"))}
        except (DropError, RecursionError):
            return {}

    def _fill(self, row: Row, record: Record) -> None:
        """Fields are set as they are read, so that a faulty row is still known by the others."""
        columns, values = self._columns_of(record.names), record.cells
        cells = {role: values[index] for role, index in columns.roles.items()}
        if record.problem:
            if path := self._sampled(record).get("path"):
                row.path = self._paths.absolute(path)
            raise reject("bad_row", record.problem)
        path = _path(cells.get("path"))
        entry = self._paths.find(path)
        if entry:
            row.path, row.size, row.stamp = entry
        else:
            row.path, row.drop = self._paths.absolute(path), self._paths.missing(path)
        if "split" in cells:
            row.split = _text(cells["split"])
        if given_id := "id" in cells and _text(cells["id"]):
            row.id = given_id
        if "channel" in cells:
            row.channel = _channel(_text(cells["channel"]))
        for role in columns.in_milliseconds:
            cells[role] = (time := _text(cells[role])) and f"{time} ms"
        if self._cuts or "offset" in cells or "end" in cells:
            row.offset, row.duration = self._times.span(
                _text(cells.get("offset")), _text(cells.get("duration")), _text(cells.get("end"))
            )
        if not given_id:
            row.id = _default_id(self._paths.relative(path), row.channel, row.offset)
        if "label" in cells:
            row.labels = self._labels(cells["label"])
        if "speaker" in cells:
            row.speaker = _name(cells["speaker"]) or None
        if "text" in cells:
            text = _text(cells["text"])
            row.text = (self._read_text(text) if text and columns.text_is_a_file else text) or None
        if columns.wanted:
            wanted = columns.wanted.items()
            row.columns = {name: "" if i is None else _text(values[i]) for name, i in wanted}

    def _labels(self, cell: Any) -> tuple[str, ...]:
        if isinstance(cell, list | dict):
            return _listed_labels(cell)
        text = _name(cell)
        if text.startswith("[") and _PRINTED_LIST.fullmatch(text):  # a list that pandas saved
            return _listed_labels([single or double for single, double in re.findall(_ITEM, text)])
        return self._options.split_labels(text) if text else ()

    def _read_text(self, cell: str) -> str:
        entry = self._paths.find(clean_path(cell))
        if entry is None:
            raise reject("bad_row", f"The text file {quoted(cell)} does not exist.")
        if entry.size > self._options.limits.line_bytes:
            raise reject("bad_row", f"The text file {quoted(cell)} is over limits.line_bytes.")
        try:
            return _text(" ".join(line for _, line in read_lines(entry.path, self._options)))
        except StorageError:
            raise
        except SoundshardError as error:
            raise reject("bad_row", str(error)) from None


def _text(cell: Any) -> str:
    return nfc((cell if type(cell) is str else as_text(cell)).strip())


def _name(cell: Any) -> str:
    """pandas writes the number 7 as 7.0 once its column has a gap."""
    return cell.removesuffix(".0") if type(cell) is Number else _text(cell)


def _path(cell: Any) -> str:
    if type(cell) is not str:
        if isinstance(cell, dict) and "path" in cell:  # a Hugging Face audio column
            cell = cell["path"]
        if isinstance(cell, list | dict):
            raise reject("bad_row", "The path should be text that names one file.")
        cell = as_text(cell)
    if not (path := cell.strip()):
        raise reject("bad_row", "The row has no path. Add one or remove the row.")
    return clean_path(path)


def _channel(cell: str) -> int | None:
    if number := _CHANNEL.fullmatch(cell):
        return int(number[1])
    if cell:
        raise reject(
            "bad_row",
            f"The channel {quoted(cell)} is not a number from 0 on. "
            "If the column means something else, ignore it with --column channel=.",
        )
    return None


def _listed_labels(items: Sequence[Any] | dict[str, Any]) -> tuple[str, ...]:
    if isinstance(items, dict) or any(isinstance(item, list | dict) for item in items):
        raise reject("bad_row", 'Labels should be text or a list of text, such as ["a", "b"].')
    return tuple(filter(None, map(label_name, map(_name, items))))


def _default_id(path: str, channel: int | None, offset: float | None) -> str:
    if channel is not None:
        path = f"{path}#{channel}"
    return path if offset is None else f"{path}@{repr(offset).removesuffix('.0')}"
