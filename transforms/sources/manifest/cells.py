"""Splitting delimited lines into cells.

The csv module cannot do it alone: with quoting on, a transcript's lone quote swallows the rows
after it, and with quoting off, a spreadsheet's cells break apart. Here a quote is syntax only where
it opens a cell and is properly closed without taking in another row. Any other quote is text.
"""

import csv
import re
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from soundshard.transforms.sources.lines import too_long
from soundshard.transforms.sources.manifest.table import AUDIO_NAME

NO_DELIMITER = "\0"  # never occurs in text
MAX_CELLS = 20_000  # more than a spreadsheet has; the rest of a row stays in one last cell
_UP_TO_CLOSING_QUOTE = re.compile(r'(?:[^"]++|"")*+')
_BACKSLASHED = re.compile(r'(?:[^"\\]++|\\.)*+')
_SPACES = re.compile(" *")


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    width: int = 2
    names_audio: bool = False  # a row can be told from prose by its file name
    keeps_quotes: bool = False  # quotes that no CSV writer would have needed are part of the text


def split_line(line: str, delimiter: str) -> list[str]:
    """The stripped cells of one line, taken by itself."""
    _, cells = next(iter(CellReader([(1, line)], Dialect(delimiter), "", 4 * len(line))))
    return [cell.strip() for cell in cells]


class CellReader:
    """Gives each row's first line number and its cells, unstripped."""

    def __init__(
        self, lines: Iterable[tuple[int, str]], dialect: Dialect, name: str, row_bytes: int
    ) -> None:
        self._lines = iter(lines)
        self._ahead: deque[tuple[int, str]] = deque()
        self._dialect = dialect
        self._name = name
        self._row_bytes = row_bytes

    def __iter__(self) -> Iterator[tuple[int, list[str]]]:
        delimiter, ahead = self._dialect.delimiter, self._ahead
        for number, line in self._lines:
            if '"' in line:
                yield number, self._cells(number, line)
            else:
                yield number, line.split(delimiter, MAX_CELLS)
            while ahead:
                number, line = ahead.popleft()
                yield number, self._cells(number, line)

    def _cells(self, number: int, line: str) -> list[str]:
        delimiter = self._dialect.delimiter
        if 0 < len(line) < MAX_CELLS and not self._dialect.keeps_quotes and '\\"' not in line:
            try:  # the same answer as below, sooner
                reader = csv.reader(
                    (line,), delimiter=delimiter, strict=True, skipinitialspace=True
                )
                return next(reader)
            except (csv.Error, ValueError):
                pass
        cells: list[str] = []
        start = size = 0
        while start <= len(line):
            if len(cells) == MAX_CELLS:
                return [*cells, line[start:]]
            if found := self._quoted(line, start):
                cell, line, end = found
            else:
                end = line.find(delimiter, start)
                end = len(line) if end < 0 else end
                cell = line[start:end]
            cells.append(cell)
            start = end + 1
            size += len(cell.encode()) + 1
            if size > self._row_bytes + 1:
                raise too_long(self._name, number, self._row_bytes)
        return cells

    def _quoted(self, line: str, start: int) -> tuple[str, str, int] | None:
        """If a quoted cell begins here: its text, and the line and place at which it ends."""
        opening = _end_of(_SPACES, line, start)
        if not line.startswith('"', opening):
            return None
        closing = _end_of(_UP_TO_CLOSING_QUOTE, line, opening + 1)
        text = line[opening + 1 : closing]
        end = self._cell_end(line, closing)
        if end is not None and not self._is_escaped(line, closing):
            if self._dialect.keeps_quotes and '"' not in text:
                return None
            return text.replace('""', '"'), line, end
        if closing == len(line) and (continued := self._continued(text)):
            return continued
        closing = _end_of(_BACKSLASHED, line, opening + 1)
        if (end := self._cell_end(line, closing)) is not None:
            return line[opening + 1 : closing].replace('\\"', '"'), line, end
        return None

    def _is_escaped(self, line: str, quote: int) -> bool:
        """Whether this is a `\\"` within a cell, rather than the end of one such as "C:\\"."""
        if line[quote - 1] != "\\":
            return False
        following = line.find('"', quote + 1)
        between = line[quote + 1 : following].rstrip(" ")
        return following > 0 and not between.endswith(self._dialect.delimiter)

    def _cell_end(self, line: str, closing: int) -> int | None:
        if not line.startswith('"', closing):
            return None
        end = _end_of(_SPACES, line, closing + 1)
        return end if end == len(line) or line[end] == self._dialect.delimiter else None

    def _continued(self, first: str) -> tuple[str, str, int] | None:
        """The rest of a cell that is still open where its line ends, unless the quote is lone."""
        parts, size = [first], len(first)
        taken: list[tuple[int, str]] = []
        while size <= self._row_bytes:
            following = self._ahead.popleft() if self._ahead else next(self._lines, None)
            if following is None:
                break
            taken.append(following)
            line = following[1]
            closing = _end_of(_UP_TO_CLOSING_QUOTE, line, 0)
            parts.append(line[:closing])
            size += closing + 64  # a bound on the count of lines too
            if closing < len(line):
                end, text = self._cell_end(line, closing), "\n".join(parts)
                if end is None or self._holds_a_row(text):
                    break
                return text.replace('""', '"'), line, end
        self._ahead.extendleft(reversed(taken))
        return None

    def _holds_a_row(self, text: str) -> bool:
        delimiter, width = self._dialect.delimiter, self._dialect.width
        if not self._dialect.names_audio:
            return text.count(delimiter) >= width - 1
        pieces = text.replace(delimiter, "\n").split("\n")
        return (delimiter in text or width == 1) and any(map(AUDIO_NAME.search, pieces))


def _end_of(pattern: re.Pattern[str], line: str, start: int) -> int:
    match = pattern.match(line, start)
    return match.end() if match else start
