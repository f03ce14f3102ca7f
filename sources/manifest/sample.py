"""The first rows of a table, column by column. Every guess about the table is made from them."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from soundshard.sources.manifest import times
from soundshard.sources.manifest.choices import Choice, flags, some_cells
from soundshard.sources.manifest.table import SAMPLE_ROWS, RawRow, as_text

_NESTING_SEARCHED = 6


class Sample:
    """`rows` has the cells of each record by name. It is empty for a record that is faulty."""

    def __init__(self, header: Sequence[str], records: Sequence[RawRow]) -> None:
        self.records = records
        self.rows = [{} if record.problem else record.named for record in records]
        self.is_whole_table = len(records) < SAMPLE_ROWS
        # The cells that are filled and hold one value.
        self.cells = {
            name: [cell for row in self.rows if (cell := plain_text(row.get(name)))]
            for name in header
        }

    def is_empty(self, name: str) -> bool:
        if self.cells.get(name):
            return False
        return not any(isinstance(row.get(name), list | dict) for row in self.rows)

    def numbers(self, *names: str) -> list[list[float]]:
        """The numbers of each row in which all these columns look like times."""
        return [found for row in self.rows if (found := numbers_in(row, names))]

    def nested_cells(self, name: str) -> dict[str, list[str]]:
        """The texts and lists of texts in a column, by a name such as `meta.caption`."""
        found: dict[str, list[str]] = defaultdict(list)

        def add(key: str, cell: Any, depth: int) -> None:
            if isinstance(cell, dict):
                for inner_key, inner_cell in cell.items() if depth else ():
                    add(f"{key}.{inner_key}", inner_cell, depth - 1)
            else:
                items = cell if isinstance(cell, list) else [cell]
                found[key] += filter(None, map(plain_text, items[:10]))

        for row in self.rows:
            add(name, row.get(name), _NESTING_SEARCHED)
        return {key: cells for key, cells in found.items() if cells}

    def listed_objects(self, name: str) -> list[list[dict[str, Any]]]:
        """The cells of a column that list objects, such as the segments of a clip."""
        cells = (row.get(name) for row in self.rows)
        return [
            cell
            for cell in cells
            if isinstance(cell, list) and cell and all(isinstance(item, dict) for item in cell)
        ]

    def choice(self, **columns: str) -> Choice:
        """The flags that give these roles to these columns, with some of their cells."""
        return Choice(flags(**columns), self.shown(*columns.values()))

    def shown(self, *names: str) -> str:
        return " and ".join(some_cells(self.cells[name]) for name in names)


def numbers_in(row: dict[str, Any], names: Sequence[str]) -> list[float]:
    """A number for each of these columns, or none if any cell does not look like a time."""
    found = (times.number_in(plain_text(row.get(name))) for name in names)
    numbers = [number for number in found if number is not None and number < times.MAX_SECONDS]
    return numbers if len(numbers) == len(names) else []


def plain_text(cell: Any) -> str:
    """The text of a cell that holds one value. A list or an object gives an empty string."""
    return "" if isinstance(cell, list | dict) else as_text(cell).strip()
