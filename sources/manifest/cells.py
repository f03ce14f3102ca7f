"""Splitting delimited lines into cells.

The csv module cannot do it alone: with quoting on, a transcript's lone quote swallows the rows
after it, and with quoting off, a spreadsheet's cells break apart. Here a quote is syntax only where
it opens a cell and is properly closed without taking in another row. Any other quote is text.
"""

import contextlib
import csv
import functools
import re
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from soundshard.sources.lines import Line, too_long
from soundshard.sources.manifest.table import names_audio

NO_DELIMITER = "\0"  # never occurs in text
_MOST = 20_000  # cells, more than a spreadsheet has. The rest of a row stays in one last cell
_INSIDE = r'(?:[^"]++|"")*+'
_OPEN = re.compile(rf' *+"{_INSIDE}\Z')
# With doubled quotes, where a last \" ends a cell such as "C:\"; with backslashed quotes; bare.
_CELL = rf""" *+"({_INSIDE})"(?:(?<!\\")|(?=[^"]*\Z|[^"]*{{0}} *")) *(?={{0}}|\Z)"""
_CELL += r"""| *+"((?:[^"\\]++|\\.)*+)" *(?={0}|\Z)|[^{0}]*"""
_strict_csv = functools.partial(csv.reader, strict=True, skipinitialspace=True)


@dataclass
class CellReader:
    """Gives each row's first line number and its cells, unstripped."""

    lines: Iterator[Line]
    delimiter: str
    name: str = ""
    row_bytes: int = 2**26
    width: int = 2
    names_audio: bool = False  # a row can be told from prose by its file name
    keeps_quotes: bool = False  # quotes that no CSV writer would have needed are part of the text
    _ahead: deque[Line] = field(default_factory=deque)

    def __iter__(self) -> Iterator[tuple[int, list[str]]]:
        for number, line in self.lines:
            is_plain = '"' not in line
            cells = line.split(self.delimiter, _MOST) if is_plain else self._cells(number, line)
            yield number, cells
            while self._ahead:
                yield self._ahead[0][0], self._cells(*self._ahead.popleft())

    def _cells(self, number: int, line: str) -> list[str]:
        delimiter, cells, start, size = self.delimiter, list[str](), 0, 0
        if 0 < len(line) < _MOST and not self.keeps_quotes and '\\"' not in line:
            with contextlib.suppress(csv.Error, ValueError):
                return next(_strict_csv([line], delimiter=delimiter))
        pattern = re.compile(_CELL.format(re.escape(delimiter)))
        while len(cells) < _MOST and start <= len(line) and (found := pattern.match(line, start)):
            if _OPEN.match(line, start) and (closed := self._closed(line[start:], pattern)):
                found, line = closed, closed.string
            if found[2] is not None:
                cell, start = found[2].replace('\\"', '"'), found.end() + 1
            elif found[1] is None or (self.keeps_quotes and not re.search('["\n]', found[1])):
                start += len(cell := found[0].partition(delimiter)[0]) + 1
            else:
                cell, start = found[1].replace('""', '"'), found.end() + 1
            cells.append(cell)
            if (size := size + len(cell.encode()) + 1) > self.row_bytes + 1:
                raise too_long(self.name, number, self.row_bytes)
        return cells if start > len(line) else [*cells, line[start:]]

    def _closed(self, cell: str, pattern: re.Pattern[str]) -> re.Match[str] | None:
        """A cell that is still open where its line ends, unless its quote is a lone one."""
        ahead, taken, size = self._ahead, list[Line](), len(cell)
        while line := ahead.popleft() if ahead else next(self.lines, None):
            taken.append(line)
            size += len(line[1]) + 64  # a bound on the count of lines too
            if size > self.row_bytes or '"' in line[1].replace('""', ""):
                break
        found = pattern.match("\n".join([cell, *(text for _, text in taken)]))
        if found and found[1] and not self._holds_a_row(found[1]):
            return found
        ahead.extendleft(reversed(taken))
        return None

    def _holds_a_row(self, text: str) -> bool:
        if not self.names_audio:
            return text.count(self.delimiter) >= self.width - 1
        pieces = text.replace(self.delimiter, "\n").split("\n")
        return (self.delimiter in text or self.width == 1) and names_audio(pieces)


def split_line(line: str, delimiter: str) -> tuple[str, ...]:
    """The cells of one line, taken by itself."""
    return trimmed(next(iter(CellReader(iter([(1, line)]), delimiter, "", 4 * len(line))))[1])


def trimmed(cells: Iterable[str]) -> tuple[str, ...]:
    """Stripped, and without the empty cells at the end, but for the first."""
    stripped = tuple(cell.strip() for cell in cells)
    return stripped[: max((n for n, cell in enumerate(stripped, 1) if cell), default=1)]
