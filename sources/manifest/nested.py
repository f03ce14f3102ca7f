"""Rows of JSON that list the real rows, such as the segments of a recording."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from soundshard.core.errors import UsageError, quoted
from soundshard.sources.manifest.choices import Choice, flags, offer, some_cells
from soundshard.sources.manifest.columns import column_key, roles_named, standard_role
from soundshard.sources.manifest.table import Number, RawRow, Table, as_text, names_audio
from soundshard.sources.manifest.times import time_role

# The problem of a record whose list is empty. It is no fault, so the row is filtered.
EMPTY_LIST = "Its list of rows is empty, so it gives no record."

_NESTING_SEARCHED = 4


def expand_rows(table: Table, chosen: dict[str, str]) -> str:
    """Replace each record by the rows that it lists, if it does. Returns the key of the list."""
    sample = table.sample()
    key = chosen["rows"] if "rows" in chosen else _key_of_segments(table, sample, chosen)
    if not key:
        return ""
    if key not in table.header and key.partition(".")[0] not in table.header:
        raise UsageError(f"{table.name} has no key {quoted(key)} for --column rows.")
    table.note(f"the rows are the {quoted(key)}. --column rows= takes whole files.")
    table.header, table.records = (), _listed_rows(table.records, key)
    table.roles["rows"] = key
    return key


def _key_of_segments(table: Table, sample: list[RawRow], chosen: dict[str, str]) -> str:
    """A recording that has no text or label of its own may list timed segments that have."""
    first_items: dict[str, dict[str, Any]] = {}
    for record in sample:
        if record.problem:
            continue
        names = (name for name in record.names if column_key(name) != "category")  # of a recording
        if roles_named(names, chosen) & {"path", "text", "label"} != {"path"}:
            break
        for key, cell in record.named.items():
            item = cell[0] if type(cell) is list and cell else None
            if type(item) is dict and "offset" in map(time_role, item):
                first_items.setdefault(key, item)
    if len(first_items) > 1:
        choices = [Choice(flags(rows=key), _shown(item)) for key, item in first_items.items()]
        whole = Choice(flags(rows=""), "for whole files")
        raise table.error(offer("several lists could be the rows. Choose:", choices, whole))
    return next(iter(first_items), "")


def _shown(item: dict[str, Any]) -> str:
    cells = [f"{quoted(key)}: {some_cells([as_text(cell)])}" for key, cell in item.items()]
    return ", ".join(cells[:5])


def _listed_rows(records: Iterator[RawRow], key: str) -> Iterator[RawRow]:
    """Each row inherits the cells of the record that lists it, but for the id and the times."""
    for record in records:
        outer = record.named
        items = _take_list(outer, key)
        if type(items) is list:
            items = [{"path": item} if names_audio([item]) else item for item in items]
        starts = (as_text(outer[name]) for name in outer if time_role(name) == "offset")
        is_shifted = any(start.strip("0.") for start in starts)
        if type(items) is not list or any(type(item) is not dict for item in items) or is_shifted:
            problem = f"{quoted(key)} should list objects, with times from the start of the file."
            yield RawRow(record.line, (), (), record.problem or problem)
            continue
        inherited = {
            name: cell
            for name, cell in outer.items()
            if not time_role(name) and standard_role(name) != "id"
        }
        if not items:
            yield RawRow(record.line, tuple(inherited), list(inherited.values()), EMPTY_LIST)
        for item in items:
            cells = inherited | item
            if type(item.get("id")) is Number:  # Whisper numbers each recording's segments from 0
                del cells["id"]
            yield RawRow(record.line, tuple(cells), list(cells.values()))


def _take_list(cells: dict[str, Any], key: str) -> Any:
    """Remove the value of a key, which may lead into objects as `meta.segments` does."""
    if key in cells or "." not in key:
        return cells.pop(key, None)
    outer_key, _, rest = key.partition(".")
    if type(cells.get(outer_key)) is not dict:
        return None
    cells[outer_key] = dict(cells[outer_key])
    return _take_list(cells[outer_key], rest)


def choices_of_audio(rows: Sequence[dict[str, Any]], kind: str) -> list[Choice]:
    """A choice for each place where the rows name audio. A list gives a row for each item."""
    found: dict[tuple[str, str], list[str]] = defaultdict(list)
    for row in rows[:100]:
        for list_key, key, path in _audio_within(row, _NESTING_SEARCHED):
            found[list_key, key].append(path)
    choices = []
    for (list_key, key), paths in found.items():
        columns = {"rows": list_key, "path": key} if list_key else {"path": key}
        if not list_key or kind.startswith("json"):
            choices.append(Choice(flags(**columns), some_cells(paths)))
    return choices


def _audio_within(cells: dict[str, Any], depth: int) -> Iterator[tuple[str, str, str]]:
    """Each audio file's list, if it is in one, its key within an item or the row, and its path."""
    for key, cell in cells.items():
        if names_audio([cell]):
            yield "", key, cell
        elif isinstance(cell, dict) and depth:
            for list_key, inner_key, path in _audio_within(cell, depth - 1):
                if list_key:
                    yield f"{key}.{list_key}", inner_key, path
                else:
                    yield "", f"{key}.{inner_key}", path
        elif isinstance(cell, list) and depth:
            for item in cell[:10]:
                inner = item if isinstance(item, dict) else {"path": item}
                for list_key, inner_key, path in _audio_within(inner, depth - 1):
                    if not list_key:
                        yield key, inner_key, path
