"""Reads the cells that hold a row's labels and their ids."""

import functools
import re
import shlex
from collections.abc import Mapping, Sequence
from typing import Any

from soundshard.core.drops import reject
from soundshard.core.errors import printable, quoted
from soundshard.core.row import Row
from soundshard.sources.manifest.choices import Choice, flags, offer
from soundshard.sources.manifest.columns import shown
from soundshard.sources.manifest.table import Table, cell_name, label_name
from soundshard.sources.manifest.texts import printed_list

_LABEL_ID = re.compile(r"\d{1,6}", re.ASCII)
_NUMBERS = re.compile(r"[-+\d.,eE\s\[\]]+", re.ASCII)
_FRACTION = re.compile(r"(?<![\d.])\d*+\.0*+[1-9]\d*+(?!\.)|\d[eE]-\d")
_DECIMAL_COMMA = re.compile(r"-?\d+,\d+")


class LabelReader:
    """`taken` gives the column of each role, and `first_cells` are the first rows' labels."""

    def __init__(self, table: Table, taken: Mapping[str, str], first_cells: Sequence[Any]) -> None:
        self._table = table
        self._column = taken.get("label", "")
        self._names_by_id = {number: label for label, number in table.label_ids.items()}
        self.read_text = functools.lru_cache(maxsize=4096)(self.read)
        texts = [text for text in map(cell_name, first_cells) if text]
        numbers = [text for text in texts if _is_numbers(text)]
        has_classes = table.options.has_label_map or table.classes or table.label_ids
        self._may_be_scores = (
            2 * len(numbers) > len(texts) and not has_classes and "label_id" not in taken
        )
        # Where semicolons divide the cells, 3,5 is how a spreadsheet writes 3.5.
        self._has_decimal_commas = table.delimiter == ";" and all(
            text.count(",") < 2 for text in numbers
        )

    def number(self, row: Row, cell: str) -> None:
        """Record the ids of a row's labels. A row without labels is labelled by its ids."""
        numbers = re.findall(r"[^\s,;\[\]]+", cell)
        row.labels = row.labels or tuple(numbers)
        fits = len(numbers) == len(row.labels) and all(map(_LABEL_ID.fullmatch, numbers))
        if fits:
            for label, number in zip(row.labels, map(int, numbers), strict=True):
                fits &= self._table.label_ids.setdefault(label, number) == number
                fits &= self._names_by_id.setdefault(number, label) == label
        if not fits:
            remedy = "Give each label its own, or ignore the ids with --column label_id=."
            raise reject("bad_row", f"{quoted(cell)} is no id for {shown(row.labels)}. {remedy}")

    def read(self, cell: Any) -> tuple[str, ...]:
        """The labels in any cell. `read_text` does the same for text, and remembers results."""
        if self._may_be_scores:
            self._refuse_score(cell_name(cell))
        if not isinstance(cell, list | dict):
            text = cell_name(cell)
            cell = printed_list(text)
            if cell is None:
                return self._table.options.split_labels(text) if text else ()
        if isinstance(cell, dict) or any(isinstance(item, list | dict) for item in cell):
            raise reject("bad_row", 'Labels should be text or a list of text, such as ["a", "b"].')
        return tuple(filter(None, map(label_name, map(cell_name, cell))))

    def _refuse_score(self, text: str) -> None:
        has_comma = self._has_decimal_commas and _DECIMAL_COMMA.fullmatch(text)
        if has_comma or (_is_numbers(text) and _FRACTION.search(text)):
            problem = (
                f"{quoted(self._column)} holds numbers such as {quoted(text)}. As labels, each "
                "different number would become a class. Choose:"
            )
            setting = printable(shlex.quote(f"output.keep_columns={self._column}"))
            keep = Choice(f"{flags(label='')} --set {setting}", "to store them as a column")
            classes = Choice("--labels-map FILE", "to list them, if they are classes")
            raise self._table.error(offer(problem, [keep], classes))


def _is_numbers(text: str) -> bool:
    """Whether a cell holds a number, or a list of numbers."""
    return _NUMBERS.fullmatch(text) is not None and any(map(str.isdigit, text))
