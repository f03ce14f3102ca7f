"""Columns that name further audio files, such as the clean version of each noisy clip."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from soundshard.core.drops import DropError, rejected
from soundshard.core.errors import quoted
from soundshard.core.row import Row
from soundshard.sources.further_audio import (
    attach_audio,
    audio_columns,
    audio_role,
    role_for_column,
)
from soundshard.sources.manifest.choices import Choice, flags, offer, some_cells
from soundshard.sources.manifest.paths import PathResolver, path_in
from soundshard.sources.manifest.roles import Roles
from soundshard.sources.manifest.table import RawRow, Table, names_audio

_ROWS_TRIED = 20
_NESTING_SEARCHED = 3
_ITEMS_SEARCHED = 10


class AudioColumns:
    """Finds the files of the roles `audio.KEY`. Each role's paths may start from its own folder."""

    def __init__(
        self, columns: Mapping[str, str], paths: PathResolver, sample: Sequence[dict[str, Any]]
    ) -> None:
        self._resolvers = {
            role: paths.for_other_column([_usable_path(cells.get(role)) for cells in sample])
            for role in audio_columns(columns)
        }

    def list_ahead(self, rows: Sequence[dict[str, Any]]) -> None:
        for role, paths in self._resolvers.items():
            paths.list_ahead(filter(None, (_usable_path(cells.get(role)) for cells in rows)))

    def attach(self, row: Row, cells: dict[str, Any]) -> None:
        """Every record must have the same audio keys, so an empty cell rejects its row."""
        for role, paths in self._resolvers.items():
            try:
                path = path_in(cells.get(role))
            except DropError as error:
                message = f"{role}: {error.drop.message}"
                row.drop = row.drop or rejected("missing", message)
            else:
                attach_audio(row, role, paths.absolute(path), paths.find(path))


def refuse_unnamed_audio(
    table: Table,
    roles: Roles,
    paths: PathResolver,
    records: Sequence[RawRow],
    row_of: Callable[[RawRow], Row],
) -> None:
    """Stop if a column without a role names files that exist, and are not the rows' own audio."""
    unused = [name for name in roles.unused if name not in (*roles.kept, *table.added_columns)]
    found: dict[str, list[tuple[str, RawRow]]] = defaultdict(list)
    for record in records if unused else ():
        cells = record.named
        for name in unused:
            for column, path in _audio_paths(name, cells.get(name), _NESTING_SEARCHED):
                found[column].append((path, record))

    columns, examples, offered = {}, [], set()
    for column, all_pairs in found.items():
        role, pairs = role_for_column(column), all_pairs[:_ROWS_TRIED]
        if role in offered or roles.chosen.get(role):  # that key is taken
            role = audio_role(column)
        offered.add(role)
        if roles.chosen.get(role) == "":
            continue
        resolver = paths.for_other_column([path for path, _ in pairs])
        files = ((resolver.find(path), row_of(record)) for path, record in pairs)
        if any(entry and row.stamp and entry.path not in row.paths for entry, row in files):
            columns[role] = column
            examples.append(pairs[0][0])
    if columns:
        names = ", ".join(map(quoted, columns.values()))
        problem = f"further audio files are named in {names}, and would be left out. Choose:"
        store = Choice(flags(**columns), f"to store them: {some_cells(examples)}")
        leave = Choice(flags(**dict.fromkeys(columns, "")), "to leave them out")
        raise table.error(offer(problem, [store], leave))


def _audio_paths(name: str, cell: Any, depth: int) -> Iterator[tuple[str, str]]:
    """Each path of an audio file in a cell, with the name by which --column would reach it."""
    if names_audio([cell]):
        if path := _usable_path(cell):
            yield name, path
    elif isinstance(cell, dict | list) and depth:
        items = cell.items() if isinstance(cell, dict) else enumerate(cell[:_ITEMS_SEARCHED])
        for key, item in items:
            yield from _audio_paths(f"{name}.{key}", item, depth - 1)


def _usable_path(cell: Any) -> str:
    try:
        return path_in(cell)
    except DropError:
        return ""
