"""Reading a corpus from its description: tables, audio and transcripts, joined on their fields."""

import contextlib
import dataclasses
import functools
import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

from soundshard.configs.description import Description
from soundshard.core.drops import filtered, rejected
from soundshard.core.errors import SoundshardError, UsageError, quoted
from soundshard.core.row import Row
from soundshard.core.unicode import nfc
from soundshard.sources.folders.layout import FolderCorpus
from soundshard.sources.folders.names import is_audio, is_split, is_subset, stem
from soundshard.sources.folders.tree import File, Folder
from soundshard.sources.label_map import read_label_aliases, read_label_map
from soundshard.sources.lines import read_lines
from soundshard.sources.manifest import read_table
from soundshard.sources.manifest.columns import ROLES, assign, chosen_columns, position
from soundshard.sources.manifest.paths import PathResolver
from soundshard.sources.manifest.rows import RowMaker
from soundshard.sources.manifest.table import RawRow, Table, as_text

_FIELD = re.compile(r"\{([^{}:]+)(?::((?:[^{}]|\{[\d,]+\})+))?\}")
_FILE = "(audio file)"  # the column that a join adds
_ROWS_TRIED = 100_000
_NOT_HERE = filtered("not_downloaded", "The corpus lists this clip, and this copy lacks it.")

Fields = dict[str, str]
Found = tuple[File, str, Fields]  # a file, the folder from which its pattern starts, its fields


class Pattern:
    """Of paths, as in `{speaker}/*.wav`, or of lines, as in `{split:train|test} {text}`.

    It matches the end of a path, so that a corpus is found in a parent and in a part of it. In a
    line a field runs to the next separator, and a space is any run of blanks, or the line's end.
    """

    def __init__(self, text: str, is_line: bool = False) -> None:
        self.text = text = nfc(text).removeprefix("./")
        self.names = list(dict.fromkeys(found[1] for found in _FIELD.finditer(text)))
        self._whole, self._depth = self._compile(text, is_line), text.count("/")
        self._folders = self._compile("" if is_line else text[: text.rfind("/") + 1], False)

    def _compile(self, text: str, is_line: bool) -> re.Pattern[str]:
        parts, regex = ["", "", *_FIELD.split(text)], ""
        for name, choices, after in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
            ends = r"\s" if after[:1] == " " else re.escape(after[:1]) or r"\n"
            field = choices or (f"[^{ends}]*+" if is_line else "[^/]+")
            if group := name and f"f{self.names.index(name)}":
                regex += f"(?P={group})" if f"<{group}>" in regex else f"(?P<{group}>{field})"
            wild = re.escape(after).replace(r"\.\*", r"\.[^/.]*").replace(r"\*", "[^/]*")
            regex += re.escape(after).replace(r"\ ", r"(?:\s++|$)") if is_line else wild
        try:
            return re.compile(rf" *+{regex}\s*+" if is_line else regex)
        except re.error as error:
            raise UsageError(f"The pattern {quoted(self.text)} is faulty: {error.msg}.") from None

    def fields(self, text: str) -> Fields | None:
        found = self._whole.fullmatch(text)
        return found and {name: found[f"f{i}"] or "" for i, name in enumerate(self.names)}

    def match(self, path: str) -> tuple[str, Fields]:
        """The folder from which the pattern starts, and its fields. Both are empty if it misses."""
        root = path.rsplit("/", self._depth + 1)[0]
        fields = self.fields(nfc(path[len(root) + 1 :]))
        return ("", {}) if fields is None else (root, fields)

    def files(self, top: Folder) -> Iterator[Found]:
        for folder in top.descend() if self.text else ():
            root = folder.path.rsplit("/", self._depth)[0]
            if self._folders.fullmatch(prefix := nfc(f"{folder.path}/"[len(root) + 1 :])):
                for index, name in enumerate(folder.names):
                    if (fields := self.fields(prefix + nfc(name))) is not None:
                        yield File(folder, index, name), root, fields


@dataclasses.dataclass(kw_only=True)
class Described(FolderCorpus):
    """`top` is where the audio lies."""

    it: Description
    named_table: Found | None = None  # if the user named it, and not a folder

    def __post_init__(self) -> None:
        it, self._flags = self.it, chosen_columns(self.options)
        own = {role: column or "" for role, column in it.columns.items()}
        self._own = chosen_columns(self.options.with_columns(own))
        if "label" in self._flags:
            self._own.pop("label_id", None)
        self._audio = Pattern("" if it.table and "path" in self._flags else it.audio)
        self._texts, self._index = Pattern(it.transcript), functools.cache(self._index_of)
        found = [self.named_table] if self.named_table else list(Pattern(it.table).files(self.top))
        taken = {file.name for file, _, _ in found if not self._is_copy(file.folder)}
        self.tables = [f for f in found if f[0].name not in taken or not self._is_copy(f[0].folder)]

    def _is_copy(self, folder: Folder) -> bool:
        return any(f"/{name}/" in f"/{folder.place}" for name in self.it.copies)

    def has_files(self) -> bool:
        needs_table = self.it.table and self.it.needs_table
        return bool(self.tables) or (not needs_table and any(self._files(self._audio)))

    def is_confirmed(self) -> bool:
        """Whether the files are what the description says, and some row finds its audio."""
        if not self.tables:
            return self.has_files() and (not self.it.transcript or any(self._files(self._texts)))
        has_words = all(word in self.tables[0][0].head() for word in self.it.known_by)
        if not has_words or (self._audio.text and not any(self._files(self._audio))):
            return False
        # Only the path is judged: faults of other flags must be reported, and not end the trial.
        blank = {role: "" for role in ROLES if role not in ("path", "rows")}
        columns = self._own | self._flags | blank
        for found in self.tables:
            with contextlib.suppress(SoundshardError):
                table = self._read(found, columns, wanted_columns=())
                rows = itertools.islice(self._table_rows(table, found[0].path), _ROWS_TRIED)
                if any(row.stamp for row in rows):
                    return True
        return False

    def open(self) -> FolderCorpus:
        it, aliases, columns = self.it, dict[str, str](), self._own | self._flags
        if it.note and not any(f"{role}=" in it.note for role in self._flags):  # already followed
            self.notes.append(it.note)
        for folder in filter(self._is_copy, self.top.descend()):
            folder.pass_over()
        if not isinstance(classes := () if "label" in self._flags else it.classes, str):
            self.label_ids |= {name: number for number, name in enumerate(classes)}
        elif found := next(Pattern(classes).files(self.top), None):
            self.label_ids |= read_label_map(found[0].take().path)
            aliases = read_label_aliases(found[0].path)
        elif not self.options.has_label_map:
            remedy = "Put it with the tables, or name it with --labels-map."
            self.warnings.append(f"{classes} is absent, so label ids are not its own. {remedy}")
        if it.table and not self.tables:
            self.warnings.append(f"{it.table} is absent, so its splits are unknown.")
        self.transcribed = bool(it.transcript) or "text" in columns or "{text}" in it.line
        rows = self._all_tables(columns) if self.tables else self._file_rows(columns)
        rows = self.map(self._with_transcript, rows) if it.transcript else rows
        self.rows = (self._finish(row, aliases, "split" in columns) for row in rows)
        return self

    def _finish(self, row: Row, aliases: Fields, has_split_column: bool) -> Row:
        for field, values in self.it.skip.items():
            if (value := getattr(row, field)) in values:
                row.drop = filtered("skipped", f"The corpus marks it with {quoted(value)}.")
        if self.it.partial and row.drop and row.drop.reason == "missing":
            row.drop = _NOT_HERE
        # A cell may be a JSON list of subsets: then the first that `splits` names counts.
        named = (old for old in self.it.splits if old == row.split or f'"{old}"' in row.split)
        row.split = self.it.splits.get(next(named, row.split), row.split)
        if not row.split and not self.named_table and not has_split_column:
            inner = row.path.removeprefix(self.top.path).split("/")[-2::-1]
            splits = (*filter(is_subset, inner), *filter(is_split, [self.top.name]))
            row.split = next((name for name in splits if name not in row.labels), "")
        row.labels = tuple(aliases.get(label, label) for label in row.labels)
        return row

    def _all_tables(self, columns: Fields) -> Iterator[Row]:
        for file, table in self.map(lambda it: (it[0], self._read(it, columns)), self.tables):
            yield from self._table_rows(table, file.take().path)
            self.warnings += table.warnings

    def _file_rows(self, columns: Fields) -> Iterator[Row]:
        header, top, columns = (*self._audio.names, _FILE), self.top.path, columns | {"path": _FILE}
        if self.it.table:  # the columns of a table that is absent have no cells
            found = assign(header, self.options.with_columns(columns), "").names
            columns = {r: c for r, c in columns.items() if r in found or r in self._flags}
        table = Table(name=self._audio.text, options=self.options.with_columns(columns))
        clips = self._files(self._audio)
        table.records = (RawRow(0, header, [*fields.values(), f.path]) for f, _, fields in clips)
        for row in self._table_rows(table, f"{top}/"):
            row.origin = row.path.removeprefix(f"{top}/")
            yield row

    def _table_rows(self, table: Table, path: str) -> Iterator[Row]:
        table.label_ids, is_listed = self.label_ids, self._audio.text or not self.named_table
        paths = self.paths(path) if is_listed else PathResolver(path, self.options.audio_root)
        return RowMaker(table, paths).rows()

    def _read(self, found: Found, columns: Fields, **more: Any) -> Table:
        (file, root, fields), it, given = found, self.it, self.options
        if self._audio.text:  # any of its fields marks the header
            columns = columns | {"path": "".join(f"{{{n}}}" for n in self._audio.names) or "path"}
        saved = {key: getattr(given, key) or getattr(it, key) for key in ("delimiter", "encoding")}
        options = dataclasses.replace(given, columns=columns, **saved, **more)
        table = Table(name="", options=options) if it.line else read_table(file.path, options)
        if it.line:
            _read_lines(table, file.path, Pattern(it.line, is_line=True))
        table.name = file.place
        # What a table's own path says holds for all its rows, unless a column says it.
        if new := {n: cell for n, cell in fields.items() if position(n, table.header, "") is None}:
            _extend(table, tuple(new), lambda _: [new.values()])
        if self._audio.text:
            self._join(table, "" if given.audio_root else root)
            table.options = options.with_columns(columns | {"path": _FILE})
        return table

    def _files(self, pattern: Pattern) -> Iterator[Found]:
        """Where two clips of a folder share a stem, one is a converted copy: the first is taken."""
        files = pattern.files(self.top)
        if pattern is self._audio:
            files = (found for found in files if is_audio(found[0].name))
            if "." in pattern.text.rpartition("}")[2]:
                twins = itertools.groupby(files, lambda it: (it[0].folder, stem(it[0].name)))
                return (next(group) for _, group in twins)
        return files

    def _index_of(self, pattern: Pattern, shared: tuple[str, ...]) -> dict[str, list[File]]:
        if not shared:
            raise UsageError(f"{quoted(pattern.text)} shares no {{field}} with what it is to join.")
        index = defaultdict(list)
        for file, _, fields in self._files(pattern):
            index["/".join(fields[name] for name in shared)].append(file)
        return index

    def _join(self, table: Table, root: str) -> None:
        """A record for each audio file below `root` that agrees with a row on shared fields."""
        audio, below = self._audio, root and f"{root}/"
        places = functools.cache(lambda header: {n: position(n, header, "") for n in audio.names})
        shared = tuple(name for name, index in places(table.header).items() if index is not None)
        own = [name for name in audio.names if name not in shared]
        index = self._index(audio, shared)

        def files(record: RawRow) -> Iterator[list[str]]:
            cells = {n: record.cells[i] for n, i in places(record.names).items() if i is not None}
            key = {name: nfc(as_text(cells.get(name)).strip()) for name in shared}
            paths = [file.path for file in index.get("/".join(key.values()), ())]
            if not (paths := [path for path in paths if path.startswith(below)]):
                absent = _FIELD.sub(lambda field: key.get(field[1], "*"), audio.text)
                yield [*[""] * len(own), f"{root or self.top.path}/{absent}"]
            for path in paths:
                yield [*(map(audio.match(path)[1].__getitem__, own) if own else ()), path]

        _extend(table, (*own, _FILE), files)

    def _with_transcript(self, row: Row) -> Row:
        """Of the files that agree with the clip on their fields, the nearest is its own."""
        shared = tuple(name for name in self._texts.names if name in self._audio.names)
        fields, near = self._audio.match(row.path)[1], defaultdict(list)
        key = "/".join(fields.get(name, "") for name in shared)
        for file in self._index(self._texts, shared).get(key, ()):
            if row.path.startswith(root := f"{self._texts.match(file.path)[0]}/"):
                near[len(root)].append(file)
        if len(nearest := near[max(near, default=0)]) > 1:
            both = " and ".join(file.place for file in nearest[:2])
            row.drop = row.drop or rejected("bad_transcript", f"{both} fit. Narrow the pattern.")
        return self.with_text(row, nearest[0]) if len(nearest) == 1 else row


def _read_lines(table: Table, path: str, pattern: Pattern) -> None:
    def record(number: int, line: str) -> RawRow:
        if fields := pattern.fields(line):
            return RawRow(number, header, list(fields.values()))
        problem = f"The line is not {quoted(pattern.text)}. Mend it."
        return RawRow(number, header, [""] * len(header), problem)

    lines = read_lines(path, table.options, table.warnings)
    table.header = header = tuple(pattern.names)
    table.records = (record(n, line) for n, line in lines if line.strip() and line[:2] != ";;")


def _extend(table: Table, added: tuple[str, ...], more: Callable[[RawRow], Any]) -> None:
    """Add columns. A record is repeated for each list of cells that it is given."""
    table.header += added
    table.records = (
        RawRow(r.line, r.names + added, [*r.cells[: len(r.names)], *cells], r.problem)
        for r in table.records
        for cells in more(r)
    )
