"""Reads CSV, TSV and plain lists of paths. Finds the delimiter, the header and the rows."""

import itertools
import re
import statistics
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from soundshard.core.errors import SoundshardError, UsageError, quoted
from soundshard.sources.lines import Line
from soundshard.sources.manifest import columns, headerless
from soundshard.sources.manifest.cells import NO_DELIMITER, CellReader, split_line
from soundshard.sources.manifest.table import RawRow, Table, first_of, names_audio
from soundshard.sources.manifest.texts import is_prose, is_sentence

_DELIMITERS = {"tab": "\t", "pipe": "|", "semicolon": ";", "comma": ","}
_RARE_DELIMITERS = "~^:#=!$%&*+@\x01\x1f"  # only if every line has it, and a header shows it
_KINDS = {"\t": "tsv", "|": "pipe-separated", NO_DELIMITER: "path list"}
_LINES_SEARCHED = 50
_CHARACTERS_SEARCHED = 2**16  # of each line
_TITLE = re.compile(r"(?i)(?!sep=).*[^\W_]")  # has a letter or digit, and is not Excel's `sep=;`
_NUMBERED_FIELD = re.compile(r"\{(\d{1,3})\}")

Cells = tuple[str, ...]
Lines = dict[int, str]  # by line number


class Heading(NamedTuple):
    """How a table begins."""

    delimiter: str
    line: int  # of the header, or of the first row if there is none
    implied_names: Cells = ()  # for the columns of a table without a header


def read_delimited(table: Table, lines: Iterator[Line]) -> Table:
    lines = itertools.dropwhile(lambda line: not line[1], lines)
    sample = first_of(lines, lambda line: line)
    filled = [(n, line[:_CHARACTERS_SEARCHED]) for n, line in sample if line.strip(' \t,;|"\xa0')]
    if not (top := dict(filled[:_LINES_SEARCHED])):
        raise SoundshardError(f"{table.name} is empty.")
    chosen = columns.chosen_columns(table.options)
    delimiter, start, implied_names = _find_heading(table, top, chosen)
    table.kind, table.delimiter = _KINDS.get(delimiter, "csv"), delimiter
    table.header = names = implied_names or split_line(top[start], delimiter)
    if titles := [line for number, line in filled if number < start and _TITLE.match(line)]:
        table.note_title(titles[0], start)
    if "text" in implied_names:
        remedy = "To read it otherwise, number its columns: --column path=1 --column label=2."
        table.note(f"it has no header and was read as {'|'.join(names)}. {remedy}")

    body = itertools.chain((line for line in sample if line[0] >= start), lines)
    texts = [line for number, line in sample if number >= start and line]
    if delimiter == " " and implied_names and _ends_in_a_sentence(chosen, texts):
        table.header = names = implied_names[: int(chosen["text"])]
        rows = ((number, line.strip().split(" ", len(names) - 1)) for number, line in body)
        table.records = _records(table, names, rows)
        return table
    cells = [cell.strip() for line in texts for cell in line.split(delimiter, 1000)]
    reader = CellReader(body, delimiter, table.name, table.options.limits.line_bytes, len(names))
    reader.names_audio = names_audio(cells)
    has_text = not implied_names or "text" in names or chosen.get("text")
    if delimiter in "\t|" and has_text:
        written_header = () if implied_names else names
        reader.keeps_quotes = _is_written_without_quoting(texts, cells, written_header)
    table.records = _records(
        table, names, itertools.islice(reader, 0 if implied_names else 1, None)
    )
    return table


def _find_heading(table: Table, lines: Lines, chosen: dict[str, str]) -> Heading:
    given = _delimiter(table.options.delimiter or "")
    heading = _known_header(lines, given, chosen)
    if not (heading or given) and (rare := _rare_delimiters(lines)):
        heading = _known_header(lines, rare, chosen)
    return heading or _by_content(lines, given, table)


def _last_numbered_column(chosen: dict[str, str]) -> int:
    """The highest column that --column names by its number, or 1."""
    names = [*chosen.values(), *_NUMBERED_FIELD.findall("".join(chosen.values()))]
    return max([1, *(int(name) for name in names if re.fullmatch(r"\d{1,3}", name))])


def _ends_in_a_sentence(chosen: dict[str, str], lines: Sequence[str]) -> bool:
    """Whether lines that are divided by spaces end in a text, whose own spaces divide nothing."""
    is_last = chosen.get("text") == str(_last_numbered_column(chosen))
    widths = {len(split_line(line.strip(), " ")) for line in lines}
    return is_last and len(widths) > 1


def _delimiter(given: str) -> str:
    delimiter = {**_DELIMITERS, "\\t": "\t", "space": " "}.get(given.lower(), given)
    if len(delimiter) > 1 or delimiter in ('"', "\r", "\n"):
        choices = ", ".join(_DELIMITERS)
        raise UsageError(f"--delimiter {quoted(given)} should be one character, or {choices}.")
    return delimiter


def _rare_delimiters(lines: Lines) -> str:
    return "".join(mark for mark in _RARE_DELIMITERS if all(mark in s for s in lines.values()))


def _known_header(lines: Lines, given: str, chosen: dict[str, str]) -> Heading | None:
    """Of the lines above the rows, the one that names the most roles, with a path among them."""
    best, roles_needed = None, 1
    best_score = (0, 0, 0)  # its roles, its cells and its delimiters
    follows_cells = False  # if a line of cells follows, one that only says "Audio" was a title
    for number, line in lines.items():
        readings = {mark: split_line(line, mark) for mark in given or _DELIMITERS.values()}
        if any(map(names_audio, readings.values())):
            if best:
                return None if best_score[1] == 1 and follows_cells else best
            roles_needed = 2  # this may be a title that mentions a file, or already a row
            continue
        follows_cells = any(len(cells) > 1 for cells in readings.values())
        for mark, cells in readings.items():
            roles = columns.roles_named(cells, chosen)
            score = len(roles), len(cells), line.count(mark)
            if "path" in roles and len(roles) >= roles_needed and score >= best_score:
                best = Heading(mark if given or mark in line else NO_DELIMITER, number)
                best_score = score
    return best


def _by_content(lines: Lines, given: str, table: Table) -> Heading:
    """The heading of a file whose header, if it has one, names no path."""
    chosen = columns.chosen_columns(table.options)
    last = _last_numbered_column(chosen)
    delimiter = given or _likeliest_delimiter(lines, may_be_a_list=last == 1)
    above, start, rows = _split_at_first_row(lines, delimiter)
    first, width = rows[0], max(map(len, rows))
    if width > 1 and above and len(above[max(above)]) >= len(first):
        return Heading(delimiter, max(above))
    body = [line for number, line in lines.items() if number >= start]
    if _NUMBERED_FIELD.search("".join(chosen.values())) or chosen.get("path", "").isdecimal():
        if width == 1 and last > 1 and _are_divided_by_spaces(body):
            raise table.error(headerless.divided_by_spaces(body), start)
        count = min(width, max(statistics.mode(map(len, rows)), last))
        return Heading(delimiter, start, tuple(str(number + 1) for number in range(count)))
    if width == 1:
        if _are_divided_by_spaces(body):
            raise table.error(headerless.divided_by_spaces(body), start)
        if not names_audio(first) and names_audio(body[-1].split()):
            remedy = "Name the separator with --delimiter."
            problem = f"no comma, semicolon, tab or pipe divides {quoted(first[0])}. {remedy}"
            raise table.error(problem, start)
        paths = (n for n, cells in above.items() if re.fullmatch(r"\S*[./\\]\w+", cells[0]))
        return Heading(delimiter, next(paths, start), ("path",))
    if delimiter == "|":
        return Heading(delimiter, start, _names_of_pipe_columns(rows, table, start))
    # A header has no files or times in it, nor a sentence beside a numbered name.
    has_sentence = any(map(is_prose, first[1:])) and any(map(str.isdigit, first[0]))
    if has_sentence or names_audio(first) or any(map(headerless.TIME.fullmatch, first)):
        if delimiter == " ":
            raise table.error(headerless.divided_by_spaces(body), start)
        raise table.error(headerless.number_the_columns(rows), start)
    return Heading(delimiter, start)


def _are_divided_by_spaces(lines: Sequence[str]) -> bool:
    """Whether every line has several words, and not merely a file name with spaces in it."""
    words = [line.split() for line in lines]
    return all(len(line) > 1 for line in words) and not any(map(_could_be_one_name, words))


def _names_of_pipe_columns(rows: Sequence[Cells], table: Table, start: int) -> Cells:
    """Speech corpora write `file|text`, or as LJSpeech does, `id|text|normalised text`."""
    if max(map(len, rows)) <= 2:
        cells = [row[-1] for row in rows if len(row) == 2]
        phrases = [cell for cell in set(cells) if is_sentence(cell) or " " in cell]
        are_sentences = 2 * sum(map(is_sentence, cells)) >= len(cells)
        if are_sentences or 2 * len(phrases) > len(cells):  # classes would repeat
            return ("path", "text")
        raise table.error(headerless.text_or_label(rows), start)
    triples = (row for row in rows if len(row) == 3)
    alike = [name for name, raw, text in triples if raw == text or re.match(r"LJ\d{3}-\d{4}", name)]
    if 4 * len(alike) > len(rows):
        return ("path", "raw_text", "text")
    raise table.error(headerless.number_the_columns(rows), start)


def _split_at_first_row(lines: Lines, delimiter: str) -> tuple[dict[int, Cells], int, list[Cells]]:
    """The lines above the rows, the line number of the first row, and the rows.

    The rows begin at the first line that names audio, or else at the first with several cells.
    """
    cells = {number: split_line(line, delimiter) for number, line in lines.items()}
    with_audio = [number for number in cells if names_audio(cells[number])]
    with_several = [number for number in cells if len(cells[number]) > 1]
    start = min(with_audio or with_several or cells)
    above = {number: row for number, row in cells.items() if number < start}
    return above, start, [row for number, row in cells.items() if number >= start]


def _likeliest_delimiter(lines: Lines, may_be_a_list: bool) -> str:
    """The delimiter that divides most rows. One that only occurs inside file names is none."""
    scores = {NO_DELIMITER: (0, 0)}
    for delimiter in _DELIMITERS.values():
        above, _, rows = _split_at_first_row(lines, delimiter)
        ends_each_line = all(line.rstrip(" ").endswith(delimiter) for line in lines.values())
        if ends_each_line and names_audio(rows[-1]):
            return delimiter  # a spreadsheet pads even a single column
        divided = [cells for cells in rows if len(cells) > 1]
        has_header = above and len(above[max(above)]) == len(rows[0])
        is_in_names = all(map(_could_be_one_name, divided))
        is_list = may_be_a_list and delimiter in ",;" and is_in_names and not has_header
        if 2 * len(divided) > len(rows) and not is_list:
            scores[delimiter] = sum(map(names_audio, divided)), len(divided)
    return max(scores, key=scores.__getitem__)


def _could_be_one_name(pieces: Sequence[str]) -> bool:
    """Whether only the last piece of a line ends like an audio file."""
    return names_audio(pieces[-1:]) and not names_audio(pieces[:-1])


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
    """Pad the rows that have fewer cells than the header, and mark those that have more."""
    width = len(names)
    first_rows = first_of(rows, lambda row: row[1])
    sample = [cells for _, cells in first_rows if len(cells) >= width and "".join(cells).strip()]
    usual_length = statistics.mode(sorted(map(len, sample)) or [width])
    last_can_be_empty = any(not cells[width - 1].strip() for cells in sample)

    def has_extra_cells(cells: list[str]) -> bool:
        """Empty cells at the end are padding, unless a stray delimiter pushed them there."""
        if "".join(cells[width:]).strip():
            return True
        is_unevenly_spaced = len({cell.startswith(" ") for cell in cells[1:width]}) > 1
        is_full = len(cells) > usual_length and width > 2 and bool(cells[width - 1].strip())
        return is_full and (last_can_be_empty or is_unevenly_spaced)

    remedy = f"Put double quotes around any cell that contains {quoted(table.delimiter)}."
    too_many = f"The row has more cells than the {width} of the header. {remedy}"
    short_rows = first_short_line = 0
    for line, cells in itertools.chain(first_rows, rows):
        first = cells[0].strip()
        may_be_filler = not first or first[0] in "#`" or first == names[0]
        if may_be_filler and _is_filler(cells, names):
            continue
        if len(cells) == width:
            yield RawRow(line, names, cells)
        elif len(cells) < width:
            short_rows += 1
            first_short_line = first_short_line or line
            yield RawRow(line, names, cells + [""] * (width - len(cells)))
        else:
            yield RawRow(line, names, cells, too_many if has_extra_cells(cells) else "")
    if short_rows:
        where = f"{short_rows:,}, the first at line {first_short_line}"
        table.note(f"rows with fewer cells than the header: {where}. The rest count as empty.")


def _is_filler(cells: list[str], names: Cells) -> bool:
    """A blank row, a comment, a code fence, or the header again where files were joined."""
    cells = [cell.strip() for cell in cells]
    if cells[0].startswith(("#", "```")) and not names_audio(cells):
        return len(cells) < len(names) or not any(cells[1:])
    return not any(cells) or tuple(cells[: len(names)]) == names
