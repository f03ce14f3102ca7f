"""What every format of manifest is read into: a header, and records of raw cells."""

import itertools
import numbers
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import msgspec

from soundshard.core.errors import SoundshardError, quoted
from soundshard.core.unicode import nfc
from soundshard.sources.corpus import Corpus, SourceOptions

Item = TypeVar("Item")
SAMPLE_ROWS = 1000
_SAMPLE_CHARACTERS = 2**22
AUDIO_NAME = re.compile(
    r"\.(wave?|flac|mp[34]|og[ga]|opus|m4[ab]|aac|web[ma]|sph|nist|aif[fc]?|au|caf|w64|wma|mk[av]"
    r"|amr|wv[12]?|np[yz])[\"' ]{0,8}$",
    re.IGNORECASE,
)


class Number(str):
    """A number as it was written, so that an id such as 1.10 stays itself."""

    __slots__ = ()


class RawRow(msgspec.Struct, gc=False):
    """One row as the file has it. Cells are text, or in JSON and Parquet also lists or null."""

    line: int  # where it begins; in Parquet, its position
    names: tuple[str, ...] = ()  # the table's header, except in JSON, where each row has its own
    cells: Sequence[Any] = ()  # at least one for each name
    problem: str = ""  # why the cells cannot be trusted

    @property
    def named(self) -> dict[str, Any]:
        return dict(zip(self.names, self.cells, strict=False))


@dataclass(kw_only=True)
class Table(Corpus):
    """The reader of a format fills in the header and the records. RowMaker makes rows of them."""

    name: str  # for messages and origins
    options: SourceOptions
    kind: str = ""
    header: tuple[str, ...] = ()
    records: Iterator[RawRow] = field(default_factory=lambda: iter(()))
    delimiter: str = ""  # empty for JSON and Parquet, and NUL for a plain list of paths
    encoding: str = ""  # set only if chardet chose it
    roles: dict[str, str] = field(default_factory=dict)  # as --column takes them; set by RowMaker
    is_users_own: bool = False  # its columns are the user's, and not those of a known format
    added_columns: tuple[str, ...] = ()  # those that a reader made from paths
    embedded_audio: str = ""  # what to say if no path names a file, because the table has the audio
    unused: frozenset[str] = frozenset()  # known after the sample; a reader may skip these columns

    def sample(self) -> list[RawRow]:
        """The first records, which stay among the records. JSON's header is their keys."""
        sample = first_of(self.records, lambda record: record.cells)
        self.records = itertools.chain(sample, self.records)
        self.header = self.header or tuple({name: 0 for record in sample for name in record.names})
        return sample

    def note(self, text: str) -> None:
        self.notes.append(f"{self.name}: {text}")

    def note_title(self, title: str, first_line: int) -> None:
        self.note(f"skipped what is above line {first_line}: {quoted(title)}.")

    def error(self, text: str, line: int = 0) -> SoundshardError:
        return SoundshardError(f"{self.name}:{line}: {text}" if line else f"{self.name}: {text}")


def first_of(items: Iterator[Item], cells: Callable[[Item], Iterable[Any]]) -> list[Item]:
    """Take as many rows as a reader looks at before it settles on a reading."""
    sample, size = list[Item](), 0
    while size < _SAMPLE_CHARACTERS and len(sample) < SAMPLE_ROWS and (item := next(items, None)):
        sample.append(item)
        size += sum(len(cell) + 1 for cell in cells(item) if isinstance(cell, str | list))
    return sample


def as_cell(value: Any) -> Any:
    """A value of Python's, as JSON would have it. NaN is pandas' missing value."""
    if isinstance(value, numbers.Real) and not isinstance(value, bool):
        return Number(value) if value == value else None
    value = os.fspath(value) if isinstance(value, os.PathLike) else value
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, list | tuple):
        return [as_cell(item) for item in value]
    return value if value is None or isinstance(value, str | bool | dict) else str(value)


def as_text(value: Any) -> str:
    """A cell that is not text, as JSON writes it."""
    if value is None or isinstance(value, str):
        return str(value or "")
    return msgspec.json.encode(value, enc_hook=lambda number: msgspec.Raw(str(number))).decode()


def cell_text(cell: Any) -> str:
    """A cell as text: stripped, and in Unicode's composed form."""
    if cell is None:
        return ""
    text = (cell if isinstance(cell, str) else as_text(cell)).strip()
    return text if text.isascii() else nfc(text)


def cell_name(cell: Any) -> str:
    """A label or a speaker. pandas writes the number 7 as 7.0 once its column has a gap."""
    return cell.removesuffix(".0") if type(cell) is Number else cell_text(cell)


def names_audio(cells: Iterable[Any]) -> bool:
    """Whether any cell ends like the name of an audio file."""
    return any(type(cell) is str and AUDIO_NAME.search(cell) for cell in cells)


def label_name(text: str) -> str:
    """One spelling for labels that look the same."""
    return nfc(text.strip().replace("\xa0", " "))
