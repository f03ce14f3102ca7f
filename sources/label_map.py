"""Reading a label map in any of the forms in which people keep one."""

import re
from collections import Counter
from collections.abc import Sequence

from soundshard.configs.document import Node, parse_document
from soundshard.core.errors import SoundshardError, UsageError, listed, quoted
from soundshard.core.textfile import NO_FLAG, decode_blocks
from soundshard.sources.lines import Line, file_name, read_blocks
from soundshard.sources.manifest.cells import NO_DELIMITER, CellReader, split_line, trimmed
from soundshard.sources.manifest.columns import column_key
from soundshard.sources.manifest.table import label_name

_ID = re.compile(r"\s*\+?(-?\d{1,18})(?:[.,]0+)?\s*", re.ASCII).fullmatch
_STRUCTURED = re.compile(r"""(?:\s*+#.*+)*+\s*+(?:\{|\[\s*+["'{\]\d]|---|- |\w+: *\n[ -])""")
_YAML_ENTRY = re.compile(r".*: +-?\d+ *(#.*)?|\d+: .+")
# Headers, the most telling first.
_NAME_KEYS = ("displayname", "name", "labelname", "classname", "label", "class", "category", "tag")
_ID_KEYS = ("index", "id", "idx", "labelid", "classid", "target", "number", "value", "label")

Cells = tuple[str, ...]
Entry = tuple[str, ...]  # its place, name and id, then its other cells, such as AudioSet's /m/09x0r


def read_label_map(path: str, encoding: str | None = NO_FLAG) -> dict[str, int]:
    """Names and their ids, in the order of the ids."""
    return _read(path, encoding)[0]


def read_label_aliases(path: str, encoding: str | None = NO_FLAG) -> dict[str, str]:
    """The labels by what else the map calls them, where that is unambiguous."""
    label_map, entries = _read(path, encoding)
    pairs = [(alias, label_name(entry[1])) for entry in entries for alias in set(entry[3:])]
    counts = Counter(alias for alias, _ in pairs)
    return {a: name for a, name in pairs if counts[a] == 1 and a not in label_map and not _ID(a)}


def _read(path: str, encoding: str | None) -> tuple[dict[str, int], list[Entry]]:
    name, text, problems = file_name(path), "", list[str]()
    for block in decode_blocks(read_blocks(path), name, encoding, []):
        if len(text := text + block) > 64 * 2**20:
            raise SoundshardError(f"{name} is over 64 MiB, which is too large for a label map.")
    numbered = enumerate(text.split("\n"), 1)
    lines = [(n, line) for n, line in numbered if line.strip().strip(",;|\t") and line[:2] != "# "]
    is_yaml = re.search(r"(?i)\.(json|ya?ml)(\.gz)?$", name) or _STRUCTURED.match(text)
    try:
        if is_yaml or all(_YAML_ENTRY.fullmatch(line) for _, line in lines):
            entries = _document_entries(parse_document(text, name, 8, problems))
        else:
            entries = _line_entries(lines, name)
    except UsageError as error:
        raise SoundshardError(str(error)) from None
    places, names = dict[str, str](), dict[int, str]()
    for place, written, id_text, *_ in entries:
        label, found = label_name(written), _ID(id_text)
        if not label:
            problems.append(f"{place}: the label has no name, or no id.")
        elif not found:
            problems.append(f"{place}: the id {quoted(id_text)} of {quoted(label)} is no integer.")
        elif (number := int(found[1])) < 0:
            problems.append(f"{place}: {quoted(label)} has the id {number}. Ids start at 0.")
        elif label in places:
            problems.append(f"{place}: {quoted(label)} is given twice, first at {places[label]}.")
        elif number in names:
            both = f"{quoted(label)} and {quoted(names[number])} both have the id {number}"
            problems.append(f"{place}: {both}. Give each label its own.")
        else:
            places[label], names[number] = place, label
    if problems:
        raise SoundshardError(f"{name} is not a usable label map:\n{listed(problems)}")
    if not names:
        raise SoundshardError(f"{name} holds no labels.")
    return {label: number for number, label in sorted(names.items())}, entries


def _document_entries(root: Node) -> list[Entry]:
    root = root.at("label2id") or root.at("id2label") or root  # a Hugging Face config.json
    only, *others = root.entries.values() or [root]
    root = root if others or isinstance(only.value, str) else only  # under a heading, "labels:"
    if isinstance(root.value, list):
        return [_listed_entry(item, str(index)) for index, item in enumerate(root.value)]
    if isinstance(root.value, str):
        raise SoundshardError(f'{root.place}: write a label map as {{"dog": 0}} or as ["dog"].')
    pairs: list[Entry] = [(node.place, key, _scalar(node)) for key, node in root.value.items()]
    ids_follow = all(node.bare and _ID(_scalar(node)) for node in root.value.values())
    if ids_follow or not all(map(_ID, root.value)):
        return pairs
    if all(_ID(value) for _, _, value in pairs) and any(key != value for _, key, value in pairs):
        remedy = 'Write names as keys and ids without quotes: {"7": 0}.'
        raise SoundshardError(f"{root.place}: the keys or the values could be the ids. {remedy}")
    return [(place, name, key) for place, key, name in pairs]


def _listed_entry(item: Node, index: str) -> Entry:
    if not (cells := [_scalar(node) for node in item.entries.values()]):
        return item.place, _scalar(item), index
    name, number = _header_columns(list(item.entries), cells)
    if name is None:
        raise SoundshardError(f'{item.place}: the label has no "name".')
    return item.place, cells[name], index if number is None else cells[number], *cells


def _scalar(node: Node) -> str:
    if not isinstance(node.value, str):
        raise SoundshardError(f"{node.place}: a label map holds only names and numbers.")
    return node.value


def _line_entries(lines: Sequence[Line], name: str) -> list[Entry]:
    for delimiter in "\t;|,":
        rows = [(f"{name}:{n}", trimmed(c)) for n, c in CellReader(iter(lines), delimiter, name)]
        numbered = [i for i, (_, cells) in enumerate(rows) if cells[1:] and any(map(_ID, cells))]
        if numbered and 2 * len(numbered) >= len(rows) - min(start := numbered[0], 3):
            return _table_entries(rows[start - 1][1] if start else (), rows[start:], delimiter)
    padding = next((d for d in "\t;," if all(s.endswith(d) for _, s in lines)), "")
    names = [(f"{name}:{n}", split_line(s.rstrip(padding), NO_DELIMITER)[0]) for n, s in lines]
    if column_key(names[0][1]) in (*_NAME_KEYS, "labels", "classes", "names"):
        raise SoundshardError(
            f"{names[0][0]}: {quoted(names[0][1])} could be a header or the label with id 0. "
            "Remove the line if it is a header, or write the labels as a JSON list."
        )
    # `0 dog` or `dog 0`, if the numbers count the lines. "Boeing 747" is a name.
    before = [(place, *line.partition(" ")[::-2]) for place, line in names]
    after = [(place, *line.rpartition(" ")[::2]) for place, line in names]
    counts = [{str(n) for n in range(first, first + len(names))} for first in (0, 1)]
    for entries in before, after:
        if {e[2] for e in entries} in counts and len({e[1] for e in entries} - {""}) == len(names):
            return [*entries]
    return [(place, label, str(index)) for index, (place, label) in enumerate(names)]


def _table_entries(header: Cells, body: list[tuple[str, Cells]], delimiter: str) -> list[Entry]:
    place, first = body[0]
    name, number = _header_columns(header, first)
    if name is not None and number is not None and len(header) > 2:
        return [(p, "".join(c[name:][:1]), "".join(c[number:][:1]), *c) for p, c in body]
    is_wide = all(len(cells) == len(first) > 2 and _ID(cells[0]) for _, cells in body)
    if is_wide and not header and (len(body) > 1 or "/" in "".join(first)):
        name = 2 if first[1].startswith("/") else 1  # FSD50K's 0,Rain,/m/06mb1
        return [(p, cells[name], cells[0], *cells) for p, cells in body]
    left, right = (sum(bool(_ID(cells[end])) for _, cells in body) for end in (0, -1))
    is_unnamed = name is None and number is None
    if is_unnamed and len(header) > 1 and len(first) > 2:
        raise SoundshardError(f'{place}: call two columns of the header "name" and "id".')
    if is_unnamed and left == right and any(cells[0] != cells[-1] for _, cells in body):
        raise SoundshardError(f"{place}: either column could hold the ids. Add a header: name,id.")
    joint = {",": ", ", ";": "; "}.get(delimiter, delimiter)  # an unquoted "Car, passing"
    if left > right if left != right else number == 0 or name == 1:
        return [(p, joint.join(cells[1:]), cells[0]) for p, cells in body]
    return [(p, joint.join(cells[:-1]), cells[-1]) for p, cells in body]


def _header_columns(header: Sequence[str], first: Sequence[str]) -> tuple[int | None, int | None]:
    keys = [column_key(cell) for cell in header]
    name = next((keys.index(key) for key in _NAME_KEYS if key in keys), None)
    numbers = (keys.index(key) for key in _ID_KEYS if key in keys[: len(first)])
    return name, next((i for i in numbers if i != name and _ID(first[i])), None)
