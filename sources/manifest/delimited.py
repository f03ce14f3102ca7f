"""CSV, TSV and their kin, and plain lists of paths: the delimiter, the header, and the rows."""

import itertools
import re
import statistics
from collections.abc import Iterator, Sequence

from soundshard.core.errors import SoundshardError, UsageError, quoted
from soundshard.sources.lines import Line
from soundshard.sources.manifest import columns
from soundshard.sources.manifest.cells import NO_DELIMITER, CellReader, split_line
from soundshard.sources.manifest.guesses import is_prose
from soundshard.sources.manifest.table import RawRow, Table, first_of, names_audio

_DELIMITERS = {"tab": "\t", "pipe": "|", "semicolon": ";", "comma": ","}
_RARE_DELIMITERS = "~^:#=!$%&*+@\x01\x1f"  # only if a header says so, and every line has it
_KINDS = {"\t": "tsv", "|": "pipe-separated", NO_DELIMITER: "path list"}
_LINES_SEARCHED, _CHARACTERS_SEARCHED = 50, 2**16
_SECONDS = re.compile(r"\d+[.:][\d.:]+")

Cells = tuple[str, ...]
Lines = dict[int, str]
Heading = tuple[str, int, Cells]  # the delimiter, the first line, and any names that are unwritten


def read_delimited(table: Table, lines: Iterator[Line]) -> Table:
    lines = itertools.dropwhile(lambda line: not line[1], lines)
    sample = first_of(lines, lambda line: line)
    filled = [(n, line[:_CHARACTERS_SEARCHED]) for n, line in sample if line.strip(' \t,;|"\xa0')]
    if not (top := dict(filled[:_LINES_SEARCHED])):
        raise SoundshardError(f"{table.name} is empty.")
    chosen, given = columns.chosen_columns(table.options), _delimiter(table.options.delimiter or "")
    heading = _known_header(top, given, chosen)
    if not (heading or given) and (rare := _rare_delimiters(top)):
        heading = _known_header(top, rare, chosen)
    delimiter, start, unwritten = heading or _by_content(top, given, table)
    table.kind, table.delimiter = _KINDS.get(delimiter, "csv"), delimiter
    table.header = names = unwritten or split_line(top[start], delimiter)
    if titles := [s for n, s in filled if n < start and re.match(r"(?i)(?!sep=).*[^\W_]", s)]:
        table.note_title(titles[0], start)
    if "text" in unwritten:
        remedy = "To read it otherwise, number its columns: --column path=1 --column label=2."
        table.note(f"it has no header and was read as {'|'.join(names)}. {remedy}")
    body = itertools.chain((line for line in sample if line[0] >= start), lines)
    texts = [line for number, line in sample if number >= start and line]
    cells = [cell.strip() for line in texts for cell in line.split(delimiter, 1000)]
    reader = CellReader(body, delimiter, table.name, table.options.limits.line_bytes, len(names))
    reader.names_audio = names_audio(cells)
    if delimiter in "\t|" and (not unwritten or "text" in names or chosen.get("text")):
        reader.keeps_quotes = _is_written_without_quoting(texts, cells, () if unwritten else names)
    table.records = _records(table, names, itertools.islice(reader, 0 if unwritten else 1, None))
    return table


def _delimiter(given: str) -> str:
    delimiter = {**_DELIMITERS, "\\t": "\t", "space": " "}.get(given.lower(), given)
    if len(delimiter) > 1 or delimiter in ('"', "\r", "\n"):
        choices = ", ".join(_DELIMITERS)
        raise UsageError(f"--delimiter {quoted(given)} should be one character, or {choices}.")
    return delimiter


def _rare_delimiters(lines: Lines) -> str:
    return "".join(mark for mark in _RARE_DELIMITERS if all(mark in s for s in lines.values()))


def _known_header(lines: Lines, given: str, chosen: dict[str, str]) -> Heading | None:
    """The line before the rows that names the most roles, a path among them."""
    best, best_score, needed = None, (0, 0, 0), 1
    is_below_cells = False  # then a line that only says "Audio" was a title
    for number, line in lines.items():
        readings = {mark: split_line(line, mark) for mark in given or _DELIMITERS.values()}
        if any(map(names_audio, readings.values())):
            if best:
                return None if best_score[1] == 1 and is_below_cells else best
            needed = 2  # a title may mention a file; among rows, a lone "audio" is a cell
            continue
        is_below_cells = any(len(cells) > 1 for cells in readings.values())
        for mark, cells in readings.items():
            roles = columns.roles_named(cells, chosen)
            score = len(roles), len(cells), line.count(mark)
            if "path" in roles and len(roles) >= needed and score >= best_score:
                best_score, best = score, (mark if given or score[2] else NO_DELIMITER, number, ())
    return best


def _by_content(lines: Lines, given: str, table: Table) -> Heading:
    """A file whose header, if it has one, names no path."""
    chosen = columns.chosen_columns(table.options)
    fields = re.findall(r"\{(\d{1,3})\}", "".join(chosen.values()))
    last = max([1, *(int(n) for n in (*chosen.values(), *fields) if re.fullmatch(r"\d{1,3}", n))])
    delimiter = given or _likeliest_delimiter(lines, may_be_a_list=last == 1)
    above, start, rows = _divided(lines, delimiter)
    first, width = rows[0], max(map(len, rows))
    if width > 1 and above and len(above[max(above)]) >= len(first):
        return delimiter, max(above), ()
    if fields or chosen.get("path", "").isdecimal():
        count = min(width, max(statistics.mode(map(len, rows)), last))
        return delimiter, start, tuple(str(number + 1) for number in range(count))
    if width == 1 and (names_audio(first) or not names_audio(lines[max(lines)].split())):
        paths = (n for n, cells in above.items() if re.fullmatch(r"\S*[./\\]\w+", cells[0]))
        return delimiter, next(paths, start), ("path",)
    if delimiter == "|":  # file|text, or LJSpeech's id|text|normalised text, but not file|speaker
        if width <= 2 and not all(re.fullmatch(r"[A-Za-z]*[\d_]\w*", cells[-1]) for cells in rows):
            return delimiter, start, ("path", "text")
        triples = (cells for cells in rows if len(cells) == 3)
        alike = [a for a, b, c in triples if b == c or re.match(r"LJ\d{3}-\d{4}", a)]
        if 4 * len(alike) > len(rows):
            return delimiter, start, ("path", "raw_text", "text")
    # A header has no files or times in it, nor a sentence beside a numbered name.
    has_sentence = any(map(is_prose, first[1:])) and any(map(str.isdigit, first[0]))
    is_data = has_sentence or names_audio(first) or any(map(_SECONDS.fullmatch, first))
    if width == 1 or delimiter == "|" or is_data:
        raise table.error(_without_header(rows), start)
    return delimiter, start, ()


def _divided(lines: Lines, delimiter: str) -> tuple[dict[int, Cells], int, list[Cells]]:
    """The lines above the rows, their first line, and the rows.

    They begin at the first line that names audio, or else the first that has several cells.
    """
    rows = {number: split_line(line, delimiter) for number, line in lines.items()}
    start = min(rows, key=lambda n: 0 if names_audio(rows[n]) else 1 if len(rows[n]) > 1 else 2)
    return {n: rows.pop(n) for n in lines if n < start}, start, list(rows.values())


def _likeliest_delimiter(lines: Lines, may_be_a_list: bool) -> str:
    """The one that divides most rows, unless all it divides is the names of files."""
    scores = {NO_DELIMITER: (0, 0)}
    for delimiter in _DELIMITERS.values():
        above, _, rows = _divided(lines, delimiter)
        if names_audio(rows[-1]) and all(s.rstrip(" ").endswith(delimiter) for s in lines.values()):
            return delimiter  # a spreadsheet pads even a single column
        divided = [cells for cells in rows if len(cells) > 1]
        has_header = above and len(above[max(above)]) == len(rows[0])
        is_in_names = all(names_audio(c[-1:]) and not names_audio(c[:-1]) for c in divided)
        is_list = may_be_a_list and delimiter in ",;" and is_in_names and not has_header
        if 2 * len(divided) > len(rows) and not is_list:
            scores[delimiter] = sum(map(names_audio, divided)), len(divided)
    return max(scores, key=scores.__getitem__)


def _without_header(rows: Sequence[Cells]) -> str:
    if len(first := rows[0]) == 1:
        remedy = "Name the separator with --delimiter."
        return f"no comma, semicolon, tab or pipe divides {quoted(first[0])}. {remedy}"
    others = {n: [row[n - 1] for row in rows if len(row) >= n] for n in range(1, len(first) + 1)}
    roles = {"path": next((n for n in others if names_audio([first[n - 1]])), 1)}
    del others[roles["path"]]
    texts = [n for n, cells in others.items() if 2 * sum(map(_is_sentence, cells)) >= len(cells)]
    times = [n for n, cells in others.items() if all(map(_SECONDS.fullmatch, cells))]
    roles |= {"offset": times[0], "end": times[1]} if times[1:] else {}
    roles |= {"text": texts[-1]} if texts else {}
    rest = [n for n in others if n not in (*texts, *times)]
    roles |= {"speaker" if texts else "label": rest[0]} if rest else {}
    return (
        f"no header says what the {len(first)} columns hold. Add one, or number them with the "
        f"roles {', '.join(columns.ROLES[:-2])}. They look like {columns.flags(**roles)}."
    )


def _is_sentence(cell: str) -> bool:
    is_unspaced_script = len(cell) > 30 and not cell.isascii()
    return is_prose(cell) or cell.endswith((".", "?", "!", "。")) or is_unspaced_script


def _is_written_without_quoting(lines: Sequence[str], cells: list[str], header: Cells) -> bool:
    """Speech corpora join cells with tabs or pipes as they are: `"Go."` is then a quotation."""
    wrapped = [cell for cell in cells if cell[:1] == cell[-1:] == '"']
    if (header and '"' in lines[0]) or names_audio(wrapped) or any('""' in c for c in wrapped):
        return False
    if not header:
        return not all(line.startswith('"') for line in lines)
    is_common_voice = {"clientid", "sentence"} <= set(map(columns.column_key, header))
    return is_common_voice or any(re.match(r'[^"]+"[^"]+"', cell) for cell in cells if '"' in cell)


def _records(table: Table, names: Cells, rows: Iterator[tuple[int, list[str]]]) -> Iterator[RawRow]:
    """Holds rows to the width of the header."""
    width, short, first_short = len(names), 0, 0
    first_rows = first_of(rows, lambda row: row[1])
    sample = [cells for _, cells in first_rows if len(cells) >= width and "".join(cells).strip()]
    usual_length = statistics.mode(sorted(map(len, sample)) or [width])
    last_can_be_empty = any(not cells[width - 1].strip() for cells in sample)
    remedy = f"Put double quotes around any cell that contains {quoted(table.delimiter)}."
    excess = f"The row has more cells than the {width} of the header. {remedy}"
    for line, cells in itertools.chain(first_rows, rows):
        first = cells[0].strip()
        if (not first or first[0] == "#" or first == names[0]) and _is_filler(cells, names):
            continue
        if len(cells) == width:
            yield RawRow(line, names, cells)
        elif len(cells) < width:
            short, first_short = short + 1, first_short or line
            yield RawRow(line, names, cells + [""] * (width - len(cells)))
        else:  # empty cells at the end are padding, unless a stray separator pushed them out
            is_unevenly_spaced = len({cell.startswith(" ") for cell in cells[1:width]}) > 1
            is_full = len(cells) > usual_length and width > 2 and cells[width - 1].strip()
            is_shifted = is_full and (last_can_be_empty or is_unevenly_spaced)
            is_faulty = is_shifted or "".join(cells[width:]).strip()
            yield RawRow(line, names, cells, excess if is_faulty else "")
    if short:
        where = f"{short:,}, the first at line {first_short}"
        table.note(f"rows with fewer cells than the header: {where}. The rest count as empty.")


def _is_filler(cells: list[str], names: Cells) -> bool:
    """A blank row, a comment, or the header again where files were joined."""
    cells = [cell.strip() for cell in cells]
    if cells[0].startswith("#") and not names_audio(cells):
        return len(cells) < len(names) or not any(cells[1:])
    return not any(cells) or tuple(cells[: len(names)]) == names
