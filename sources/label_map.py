"""Reads a label map in any of the forms in which people keep one."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from soundshard.configs.document import Node, parse_document
from soundshard.core.errors import SoundshardError, UsageError, listed, quoted
from soundshard.core.textfile import NO_FLAG, decode_blocks
from soundshard.sources.lines import Line, file_name, read_blocks
from soundshard.sources.manifest.cells import NO_DELIMITER, CellReader, split_line, trimmed
from soundshard.sources.manifest.columns import column_key
from soundshard.sources.manifest.table import label_name

_MAX_CHARACTERS = 64 * 2**20
_ID = re.compile(r"\s*\+?(-?\d{1,18})(?:[.,]0+)?\s*", re.ASCII).fullmatch
_STRUCTURED = re.compile(r"""(?:\s*+#.*+)*+\s*+(?:\{|\[\s*+["'{\]\d]|---|- |\w+: *\n[ -])""")
_YAML_ENTRY = re.compile(r".*: +-?\d+ *(#.*)?|\d+: .+")
# The headers of the two columns, in order of precedence.
_NAME_KEYS = ("displayname", "name", "labelname", "classname", "label", "class", "category", "tag")
_ID_KEYS = ("index", "id", "idx", "labelid", "classid", "target", "number", "value", "label")

Cells = tuple[str, ...]


class _Entry(NamedTuple):
    """One label as it is written."""

    location: str  # the file and line
    name: str
    id: str
    cells: Cells = ()  # the whole row of a wider table, with AudioSet's /m/09x0r for example


def read_label_map(path: str, encoding: str | None = NO_FLAG) -> dict[str, int]:
    """Names and their ids, in the order of the ids."""
    return _read(path, encoding)[0]


def read_label_aliases(path: str, encoding: str | None = NO_FLAG) -> dict[str, str]:
    """Each label by the other cells of its row, where such a cell belongs to one label only."""
    label_map, entries = _read(path, encoding)
    pairs = [(alias, label_name(entry.name)) for entry in entries for alias in set(entry.cells)]
    counts = Counter(alias for alias, _ in pairs)
    return {
        alias: name
        for alias, name in pairs
        if counts[alias] == 1 and alias not in label_map and not _ID(alias)
    }


def _read(path: str, encoding: str | None) -> tuple[dict[str, int], list[_Entry]]:
    name, text = file_name(path), ""
    for block in decode_blocks(read_blocks(path), name, encoding, []):
        text += block
        if len(text) > _MAX_CHARACTERS:
            raise SoundshardError(f"{name} is over 64 MiB, which is too large for a label map.")
    numbered = enumerate(text.split("\n"), 1)
    lines = [(n, line) for n, line in numbered if line.strip().strip(",;|\t") and line[:2] != "# "]
    is_yaml = re.search(r"(?i)\.(json|ya?ml)(\.gz)?$", name) or _STRUCTURED.match(text)
    problems: list[str] = []
    try:
        if is_yaml or all(_YAML_ENTRY.fullmatch(line) for _, line in lines):
            entries = _document_entries(parse_document(text, name, 8, problems))
        else:
            entries = _line_entries(lines, name)
    except UsageError as error:
        raise SoundshardError(str(error)) from None
    label_map = _checked_map(entries, problems)
    if problems:
        raise SoundshardError(f"{name} is not a usable label map:\n{listed(problems)}")
    if not label_map:
        raise SoundshardError(f"{name} holds no labels.")
    return label_map, entries


def _checked_map(entries: list[_Entry], problems: list[str]) -> dict[str, int]:
    """The sound entries. Each faulty one is described in `problems`."""
    places: dict[str, str] = {}
    names: dict[int, str] = {}
    for location, written, id_text, _ in entries:
        label, found = label_name(written), _ID(id_text)
        if not label:
            problems.append(f"{location}: the label has no name, or no id.")
        elif not found:
            problems.append(
                f"{location}: the id {quoted(id_text)} of {quoted(label)} is no integer."
            )
        elif (number := int(found[1])) < 0:
            problems.append(f"{location}: {quoted(label)} has the id {number}. Ids start at 0.")
        elif label in places:
            problems.append(
                f"{location}: {quoted(label)} is given twice, first at {places[label]}."
            )
        elif number in names:
            both = f"{quoted(label)} and {quoted(names[number])} both have the id {number}"
            problems.append(f"{location}: {both}. Give each label its own.")
        else:
            places[label], names[number] = location, label
    return {label: number for number, label in sorted(names.items())}


def _document_entries(root: Node) -> list[_Entry]:
    """The labels of a JSON or YAML file."""
    root = root.at("label2id") or root.at("id2label") or root  # a Hugging Face config.json
    children = list(root.entries.values())
    if len(children) == 1 and not isinstance(children[0].value, str):
        root = children[0]  # the labels are under a heading, such as "labels:"
    if isinstance(root.value, list):
        return [_listed_entry(item, str(index)) for index, item in enumerate(root.value)]
    if isinstance(root.value, str):
        raise SoundshardError(f'{root.location}: write a label map as {{"dog": 0}} or as ["dog"].')
    entries = [_Entry(node.location, key, _scalar(node)) for key, node in root.value.items()]
    values_are_ids = all(node.is_unquoted and _ID(_scalar(node)) for node in root.value.values())
    if values_are_ids or not all(map(_ID, root.value)):
        return entries
    if all(_ID(entry.id) for entry in entries) and any(entry.name != entry.id for entry in entries):
        remedy = 'Write names as keys and ids without quotes: {"7": 0}.'
        raise SoundshardError(f"{root.location}: the keys or the values could be the ids. {remedy}")
    return [_Entry(entry.location, name=entry.id, id=entry.name) for entry in entries]


def _listed_entry(item: Node, index: str) -> _Entry:
    """An item of a list: a name, or an object with a name and perhaps an id."""
    cells = tuple(_scalar(node) for node in item.entries.values())
    if not cells:
        return _Entry(item.location, _scalar(item), index)
    name_column, id_column = _header_columns(list(item.entries), cells)
    if name_column is None:
        raise SoundshardError(f'{item.location}: the label has no "name".')
    number = index if id_column is None else cells[id_column]
    return _Entry(item.location, cells[name_column], number, cells)


def _scalar(node: Node) -> str:
    if not isinstance(node.value, str):
        raise SoundshardError(f"{node.location}: a label map holds only names and numbers.")
    return node.value


def _line_entries(lines: Sequence[Line], name: str) -> list[_Entry]:
    """The labels of a table in which most rows have an id, or else of a list of names."""
    for delimiter in "\t;|,":
        reader = CellReader(iter(lines), delimiter, name)
        rows = [(f"{name}:{number}", trimmed(cells)) for number, cells in reader]
        with_ids = [i for i, (_, cells) in enumerate(rows) if cells[1:] and any(map(_ID, cells))]
        if not with_ids:
            continue
        start = with_ids[0]
        lines_above = min(start, 3)  # a title and a header
        if 2 * len(with_ids) >= len(rows) - lines_above:
            header = rows[start - 1][1] if start else ()
            return _table_entries(header, rows[start:], delimiter)
    return _name_entries(lines, name)


def _name_entries(lines: Sequence[Line], name: str) -> list[_Entry]:
    padding = next((mark for mark in "\t;," if all(line.endswith(mark) for _, line in lines)), "")
    plain = [
        _Entry(f"{name}:{number}", split_line(line.rstrip(padding), NO_DELIMITER)[0], str(index))
        for index, (number, line) in enumerate(lines)
    ]
    if column_key(plain[0].name) in (*_NAME_KEYS, "labels", "classes", "names"):
        raise SoundshardError(
            f"{plain[0].location}: {quoted(plain[0].name)} could be a header or the label with "
            "id 0. Remove the line if it is a header, or write the labels as a JSON list."
        )
    id_first, id_last = [], []
    for entry in plain:
        number, _, label = entry.name.partition(" ")
        id_first.append(_Entry(entry.location, label, number))
        label, _, number = entry.name.rpartition(" ")
        id_last.append(_Entry(entry.location, label, number))
    return next(filter(_ids_count_the_lines, (id_first, id_last)), plain)


def _ids_count_the_lines(entries: list[_Entry]) -> bool:
    """`0 dog` and `dog 0` have an id only if all the ids count up. "Boeing 747" is a name."""
    ids = {entry.id for entry in entries}
    counts_up = any(ids == set(map(str, range(first, first + len(entries)))) for first in (0, 1))
    return counts_up and len({entry.name for entry in entries} - {""}) == len(entries)


def _table_entries(header: Cells, body: list[tuple[str, Cells]], delimiter: str) -> list[_Entry]:
    first_place, first = body[0]
    name_column, id_column = _header_columns(header, first)
    if name_column is not None and id_column is not None and len(header) > 2:
        return [
            _Entry(location, _cell(cells, name_column), _cell(cells, id_column), cells)
            for location, cells in body
        ]
    is_wide = all(len(cells) == len(first) > 2 and _ID(cells[0]) for _, cells in body)
    if is_wide and not header and (len(body) > 1 or "/" in "".join(first)):
        name_column = 2 if first[1].startswith("/") else 1  # FSD50K's 0,Rain,/m/06mb1
        return [_Entry(location, cells[name_column], cells[0], cells) for location, cells in body]

    ids_left = sum(bool(_ID(cells[0])) for _, cells in body)
    ids_right = sum(bool(_ID(cells[-1])) for _, cells in body)
    if name_column is None and id_column is None:
        if len(header) > 1 and len(first) > 2:
            raise SoundshardError(f'{first_place}: call two columns of the header "name" and "id".')
        if ids_left == ids_right and any(cells[0] != cells[-1] for _, cells in body):
            problem = "either column could hold the ids. Add a header: name,id."
            raise SoundshardError(f"{first_place}: {problem}")
    header_says_left = id_column == 0 or name_column == 1
    # A name such as "Car, passing" that was written without quotes is joined again.
    join = {",": ", ", ";": "; "}.get(delimiter, delimiter).join
    if ids_left > ids_right or (ids_left == ids_right and header_says_left):
        return [_Entry(location, join(cells[1:]), cells[0]) for location, cells in body]
    return [_Entry(location, join(cells[:-1]), cells[-1]) for location, cells in body]


def _cell(cells: Cells, column: int) -> str:
    return cells[column] if column < len(cells) else ""


def _header_columns(header: Sequence[str], first: Sequence[str]) -> tuple[int | None, int | None]:
    """The columns of the names and of the ids. `first` is the first row."""
    keys = [column_key(cell) for cell in header]
    name_column = next((keys.index(key) for key in _NAME_KEYS if key in keys), None)
    id_columns = (keys.index(key) for key in _ID_KEYS if key in keys[: len(first)])
    return name_column, next((i for i in id_columns if i != name_column and _ID(first[i])), None)
