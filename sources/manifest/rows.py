"""Makes rows from a table's records, once the roles of its columns are settled."""

import functools
import itertools
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from soundshard import storage
from soundshard.core.drops import DropError, filter_out, reject, rejected
from soundshard.core.errors import SoundshardError, quoted
from soundshard.core.row import Row
from soundshard.sources.files import reject_invalid_name
from soundshard.sources.further_audio import audio_columns
from soundshard.sources.manifest.audio_columns import AudioColumns, refuse_unnamed_audio
from soundshard.sources.manifest.choices import Choice, flags, offer, some_cells
from soundshard.sources.manifest.columns import Columns, assign, column_key
from soundshard.sources.manifest.guesses import Guesses
from soundshard.sources.manifest.label_cells import LabelReader
from soundshard.sources.manifest.lengths import DurationCheck, audio_header
from soundshard.sources.manifest.nested import EMPTY_LIST
from soundshard.sources.manifest.paths import PathResolver, clean_path, path_in
from soundshard.sources.manifest.plain_rows import has_plain_roles, plain_rows
from soundshard.sources.manifest.sample import Sample
from soundshard.sources.manifest.table import (
    SAMPLE_ROWS,
    RawRow,
    Table,
    as_text,
    cell_name,
    cell_text,
)
from soundshard.sources.manifest.texts import TextFiles, is_pointer, without_list
from soundshard.sources.manifest.times import TIMES, TimeReader, seconds_in
from soundshard.storage import Entry
from soundshard.storage.ahead import in_groups

_CHANNEL = re.compile(r"(\d{1,4})(?:[.,]0+)?", re.ASCII)
_BATCH_ROWS = 128
_LOOK_AHEAD_FACTOR = 10  # times the first rows, which is enough to name several large tars
_MOST_LATE_CELLS = 50  # different ones, after which a column is taken to have no role


class _Layout(NamedTuple):
    """Where the cells are under one header. In JSON, each row may have a header of its own."""

    columns: Columns
    duration_to_check: int | None
    # The columns that the first rows left undecided, each with its cells that have been judged.
    undecided: dict[int, set[str]]


class RowMaker:
    """Settles how a table is read from its first rows, and then gives a row for each record.

    With `checks_for_audio`, an unused column that names further audio files stops the run.
    """

    def __init__(self, table: Table, paths: PathResolver, checks_for_audio: bool = False) -> None:
        self._table = table
        self._paths = paths
        self._layout_of = functools.lru_cache(maxsize=1024)(self._layout)
        self._judged_cells_of = functools.lru_cache(maxsize=1024)(self._judged_cells)
        self._latest_file: tuple[Any, str, Entry | None] = object(), "", None

        records = table.sample()
        first_rows = Sample(table.header, records)
        self._first_row_count = len(records)
        self._first_cells = first_rows.cells
        self._guesses = guesses = Guesses(table, first_rows)
        roles = guesses.roles
        self._options = table.options.with_columns(roles.settings)
        self._cuts = guesses.cuts
        self._is_nemo = column_key(roles.taken["path"]) in ("audiofilepath", "audiofilename")
        duration_check = guesses.ranges.duration_check()
        self._duration_column = duration_check.column if duration_check else None
        needed = {*roles.kept, *filter(guesses.unused_columns.is_undecided, roles.unused)}
        table.unused = frozenset(roles.unused) - needed - {self._duration_column}

        sample = list(filter(None, map(self._sampled, records)))
        time_cells = (cell_text(cells.get(role)) for cells in sample for role in TIMES)
        self._times = TimeReader(time_cells, table.delimiter)
        self._labels = LabelReader(table, roles.taken, [cells.get("label") for cells in sample])
        first_paths = [cells["path"] for cells in sample]
        paths.settle(first_paths)
        self._is_on_a_store = not all(map(storage.is_local, map(paths.absolute, first_paths)))
        self._refuse_embedded_audio(first_paths)
        has_audio = audio_columns(roles.settings)
        self._further_audio = AudioColumns(roles.settings, paths, sample) if has_audio else None
        text_files = [cell_text(cells.get("text_file")) for cells in sample]
        self._text_files = TextFiles(table, paths, text_files)
        self._refuse_pointers([cells.get("text") for cells in sample])

        # A column that may be the start of the durations is shown before the durations alone are.
        self._duration_check: DurationCheck | None = None
        guesses.ranges.check_against_files(map(self.row, records))
        if checks_for_audio:
            refuse_unnamed_audio(table, roles, paths, records, self.row)
        self._duration_check = duration_check

    def rows(self) -> Iterator[Row]:
        if note := self._paths.note():
            self._table.note(note)
            return self._rows()
        return self._rows_and_then_note()

    def _rows_and_then_note(self) -> Iterator[Row]:
        """The first rows found no file, so only later ones can show where the paths start."""
        yield from self._rows()
        if note := self._paths.note():
            self._table.note(note)

    def _rows(self) -> Iterator[Row]:
        records = self._table.records
        if self._is_on_a_store:
            records = self._with_folders_listed(records)
        if self._text_files.are_on_a_store:
            return map(self.row, self._with_texts_fetched(records))
        has_many_short_rows = self._first_row_count == SAMPLE_ROWS
        if self._cuts or self._further_audio or not has_many_short_rows:
            return map(self.row, records)
        batches = in_groups(records, _BATCH_ROWS)
        return itertools.chain.from_iterable(map(self._rows_of_batch, batches))

    def _with_folders_listed(self, records: Iterator[RawRow]) -> Iterator[RawRow]:
        # `PathResolver.settle` has listed the folders of the first rows.
        yield from itertools.islice(records, self._first_row_count)
        for batch in in_groups(records, _LOOK_AHEAD_FACTOR * self._first_row_count):
            rows = list(filter(None, map(self._sampled, batch)))
            self._paths.list_ahead(cells["path"] for cells in rows)
            if self._further_audio:
                self._further_audio.list_ahead(rows)
            yield from batch

    def _with_texts_fetched(self, records: Iterable[RawRow]) -> Iterator[RawRow]:
        for batch in in_groups(records, _BATCH_ROWS):
            cells = (self._sampled(record).get("text_file") for record in batch)
            self._text_files.fetch_ahead(map(cell_text, cells))
            yield from batch

    def _rows_of_batch(self, records: list[RawRow]) -> Iterable[Row]:
        if not (layout := self._plain_layout(records)):
            return map(self.row, records)
        rows = plain_rows(records, layout.columns, self._table.name, self._paths, self._labels)
        return self._completed(records, rows, layout.duration_to_check)

    def _plain_layout(self, records: list[RawRow]) -> _Layout | None:
        """The layout of a batch whose records all have the same plain roles, and no problem."""
        names = records[0].names
        if [record for record in records if record.problem or record.names != names]:
            return None
        try:
            layout = self._layout_of(names)
        except DropError:
            return None
        for index, judged in layout.undecided.items():
            cells = [record.cells[index] for record in records]
            is_settled = len(judged) > _MOST_LATE_CELLS
            if not is_settled and not all(isinstance(c, str) and c in judged for c in cells):
                return None
        return layout if has_plain_roles(layout.columns) else None

    def _completed(
        self, records: list[RawRow], rows: Iterable[Row | None], duration_to_check: int | None
    ) -> Iterator[Row]:
        for record, row in zip(records, rows, strict=True):
            if row and duration_to_check is not None and self._duration_check:
                self._duration_check.check(row, record.cells[duration_to_check], record.line)
            yield row or self.row(record)

    def row(self, record: RawRow) -> Row:
        """A faulty record gives a dropped row. One that puts the reading in doubt raises."""
        origin = f"{self._table.name}:{record.line}"
        row = Row(origin, "", origin)
        try:
            self._fill(row, record)
        except DropError as error:
            row.drop = error.drop
        except RecursionError:
            row.drop = rejected("bad_row", "The row is nested too deeply.")
        return row if row.path.isascii() else reject_invalid_name(row)

    def _layout(self, names: tuple[str, ...]) -> _Layout:
        try:
            columns = assign(names, self._options, "This row")
        except SoundshardError as error:
            raise reject("bad_row", str(error)) from None
        duration = names.index(self._duration_column) if self._duration_column in names else None
        undecided = {
            index: judged
            for index, name in enumerate(names)
            if index not in columns.used and (judged := self._judged_cells_of(name))
        }
        return _Layout(columns, duration, undecided)

    def _judged_cells(self, column: str) -> set[str] | None:
        """The cells of an undecided column that need no further look. None for other columns."""
        is_undecided = self._guesses.unused_columns.is_undecided(column)
        return {"", *self._first_cells.get(column, ())} if is_undecided else None

    def _sampled(self, record: RawRow) -> dict[str, Any]:
        """A record's cells by role, with a clean path. Empty if it has no usable path."""
        try:
            columns = self._layout_of(record.names).columns
            cells = columns.cells(record.cells)
            if columns.text_is_a_file:
                cells["text_file"] = cells.pop("text", None)
            return cells | {"path": path_in(cells.get("path"))}
        except (DropError, RecursionError):
            return {}

    def _fill(self, row: Row, record: RawRow) -> None:
        """Fields are set as they are read, so that a faulty row is still known by the others."""
        columns, duration_to_check, undecided = self._layout_of(record.names)
        values = record.cells
        cells = columns.cells(values)
        if record.problem:
            raise self._drop(row, record, cells)
        for index, judged in undecided.items():
            if type(cell := values[index]) is not str or cell not in judged:
                self._judge_late_cell(record, index, judged, columns)
        latest_cell, path, entry = self._latest_file
        if (cell := cells.get("path")) != latest_cell:  # the rows of one recording come in turn
            path = path_in(cell)
            entry = self._paths.find(path, cell if type(cell) is str else "")
            self._latest_file = cell, path, entry
        self._paths.attach(row, path, entry)
        if self._further_audio:
            self._further_audio.attach(row, cells)
        if "split" in cells:
            row.split = cell_text(cells["split"])
        if given_id := "id" in cells and cell_text(cells["id"]):
            row.id = given_id
        if "channel" in cells:
            row.channel = _channel(cell_text(cells["channel"]))
        if self._cuts or "offset" in cells or "end" in cells:
            offset, duration, end = map(cell_text, map(cells.get, TIMES))
            if self._is_nemo and not duration.strip("0."):
                duration = ""  # NeMo's way to say "to the end"
            has_units = columns.units and (offset or duration or end)
            scales = _scales(row, columns.units) if has_units else {}
            row.offset, row.duration = self._times.span((offset, duration, end), scales)
        elif duration_to_check is not None and self._duration_check:
            self._duration_check.check(row, values[duration_to_check], record.line)
        if not given_id:
            row.id = default_id(self._paths.relative(path), row.channel, row.offset)
        if "label" in cells:
            label, reader = cells["label"], self._labels
            row.labels = reader.read_text(label) if type(label) is str else reader.read(label)
        if "label_id" in cells:
            self._labels.number(row, cell_name(cells["label_id"]))
        if "speaker" in cells:
            speaker = cells["speaker"]
            name = cell_text(speaker) if type(speaker) is str else cell_name(without_list(speaker))
            row.speaker = name or None
        if "text" in cells and (text := cell_text(cells["text"])):
            if text[0] in "[{":
                text = self._one_text(cells["text"], columns.names["text"], record.line)
            elif text[0] == "." and not columns.text_is_a_file and is_pointer(text):
                raise reject("bad_transcript", "The text only points to a file. Write its words.")
            if columns.text_is_a_file and text:
                text = cell_text(self._text_files.read(text))
            row.text = text or None
        if columns.wanted:
            wanted = columns.wanted.items()
            row.columns = {name: "" if i is None else cell_text(values[i]) for name, i in wanted}

    def _drop(self, row: Row, record: RawRow, cells: dict[str, Any]) -> DropError:
        """The verdict on a record that has a problem. The row gets what is known of it."""
        if path := self._sampled(record).get("path", ""):
            row.path = self._paths.absolute(path)
        if record.problem != EMPTY_LIST:
            return reject("bad_row", record.problem)
        row.id = self._paths.relative(path) if path else row.id
        row.split = cell_text(cells.get("split"))
        return filter_out("no_segments", EMPTY_LIST)

    def _one_text(self, cell: Any, column: str, line: int) -> str:
        """The text in a list of one. Which of several texts is meant, only the user can say."""
        value = without_list(cell)
        if not isinstance(value, list | dict):
            return cell_text(value)
        if value is not cell and isinstance(cell, list):
            column += ".0"
        items = value.items() if isinstance(value, dict) else enumerate(value)
        choices = [
            Choice(flags(text=f"{column}.{key}"), some_cells([as_text(item)]))
            for key, item in items
        ]
        if not choices:
            return ""
        problem = (
            f"{quoted(column)} holds several values, and a record has one text. If they are the "
            "words or sentences of one text, join them in the file. Otherwise choose:"
        )
        none = Choice(flags(text=""), "for no text")
        raise self._table.error(offer(problem, choices, none), line)

    def _judge_late_cell(
        self, record: RawRow, index: int, judged: set[str], columns: Columns
    ) -> None:
        """Stop if a cell shows that a column has a role, which the first rows did not show."""
        value = record.cells[index]
        if value is None or len(judged) > _MOST_LATE_CELLS or (cell := cell_text(value)) in judged:
            return
        judged.add(cell)
        name = record.names[index]
        possible = (
            self._guesses.unused_columns.roles_shown_by(name, cell)
            if cell not in ("[]", "{}")
            else []
        )
        if roles := [role for role in possible if role not in columns.names]:
            first_cells = self._first_cells.get(name, [])
            how = "the same" if first_cells else "empty"
            problem = f"{quoted(name)} is {how} in the first rows, and may be the {roles[0]}."
            cells = some_cells([*first_cells[:1], cell])
            choices = [Choice(flags(**{role: name}), cells) for role in roles]
            leave = Choice(flags(**{roles[0]: ""}), "to leave it out")
            raise self._table.error(offer(f"{problem} Choose:", choices, leave), record.line)

    def _refuse_pointers(self, cells: list[Any]) -> None:
        """Stop if the texts are only the names of text files."""
        texts = list(filter(None, map(cell_text, cells)))
        pointers = list(filter(is_pointer, texts))
        if 2 * len(pointers) > len(texts) or any(map(self._is_a_file, pointers)):
            column = self._guesses.roles.taken["text"]
            read = Choice(flags(text_file=column), f"to read {some_cells(pointers)}")
            none = Choice(flags(text=""), "for no text")
            problem = f"{quoted(column)} holds the names of text files, and not their text."
            raise self._table.error(offer(f"{problem} Choose:", [read], none))

    def _is_a_file(self, cell: str) -> bool:
        try:
            return self._paths.find(clean_path(cell)) is not None
        except DropError:
            return False

    def _refuse_embedded_audio(self, paths: list[str]) -> None:
        if self._table.embedded_audio and not any(map(self._paths.find, paths)):
            raise self._table.error(self._table.embedded_audio)


def default_id(path: str, channel: int | None, offset: float | None) -> str:
    """The id of a row that gives none, such as `calls/a.wav#1@12.5`."""
    path = path if channel is None else f"{path}#{channel}"
    return path if offset is None else f"{path}@{repr(offset).removesuffix('.0')}"


def _channel(cell: str) -> int | None:
    if not cell:
        return None
    if not (number := _CHANNEL.fullmatch(cell)):
        remedy = "If the column means something else, ignore it with --column channel=."
        raise reject("bad_row", f"{quoted(cell)} is no channel from 0 on. {remedy}")
    return int(number[1])


def _scales(row: Row, units: dict[str, str]) -> dict[str, float]:
    """The seconds in the unit of each time."""
    rate = 1
    if {"samples", "frames"}.intersection(units.values()):
        rate = audio_header(row).sample_rate
    if not rate:
        message = "Its times are in samples, and its sample rate cannot be read."
        raise DropError(row.drop or rejected("undecodable", message))
    return {role: seconds_in(unit, rate) for role, unit in units.items()}
