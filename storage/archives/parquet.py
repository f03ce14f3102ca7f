"""A Parquet column of embedded audio as a folder: `train.parquet/audio/17` is its row 17.

The column is either binary, or a struct whose field `bytes` is.
"""

import bisect
import contextlib
import errno
import io
import itertools
import re
from collections.abc import Iterator
from typing import Any, BinaryIO

from soundshard.storage.archives.ranges import Files
from soundshard.storage.base import DamagedError, Entry

_MEMBER = re.compile(r"(.+)/(\d{1,12})", re.ASCII | re.DOTALL)
_BYTES = ".bytes"  # the field of an audio column that holds the file


class ParquetColumns:
    """Reads the audio files that are embedded in one Parquet file.

    A member's size is the mean of its row group. The true sizes would take reading all the audio.
    """

    def __init__(self, files: Files, entry: Entry) -> None:
        self._files = files
        self.path, self._entry = entry.path, entry
        with self._opened(None) as file:
            self._metadata = metadata = file.metadata
        self._columns: dict[str, int] = {}  # the number of each column's leaf
        for number in range(metadata.num_columns):
            leaf = metadata.schema.column(number)
            is_binary = leaf.physical_type == "BYTE_ARRAY" and leaf.logical_type.type == "NONE"
            if leaf.path.endswith(_BYTES) or (is_binary and leaf.path == leaf.name):
                self._columns[leaf.path.removesuffix(_BYTES)] = number
        groups = map(metadata.row_group, range(metadata.num_row_groups))
        self._bounds = [0, *itertools.accumulate(group.num_rows for group in groups)]

    def members(self) -> Iterator[tuple[str, int, int]]:
        for column, row in itertools.product(self._columns, range(self._bounds[-1])):
            yield f"{column}/{row}", row, self._size(column, row)

    def stamp(self, size: int) -> str:
        return self._entry.stamp

    def stat(self, path: str) -> Entry | None:
        found = self._find(path)
        return Entry(path, self._size(*found), self._entry.stamp) if found else None

    def read(self, path: str, offset: int = 0, length: int | None = None) -> bytes:
        if found := self._find(path):
            column, row = found
            group = bisect.bisect(self._bounds, row) - 1
            size = self._chunk(column, group).total_uncompressed_size
            key = self._entry, column, group
            cells = self._files.cache.get(key, size, lambda: self._load(column, group))
            data: bytes | None = cells[row - self._bounds[group]].as_py()
            if data is not None:
                return data[offset : None if length is None else offset + length]
        raise FileNotFoundError(errno.ENOENT, "No such file", path)

    def open(self, path: str) -> BinaryIO:
        return io.BytesIO(self.read(path))

    def _find(self, path: str) -> tuple[str, int] | None:
        match = _MEMBER.fullmatch(path, len(self.path) + 1)
        if match and match[1] in self._columns and int(match[2]) < self._bounds[-1]:
            return match[1], int(match[2])
        return None

    def _chunk(self, column: str, group: int) -> Any:
        return self._metadata.row_group(group).column(self._columns[column])

    def _size(self, column: str, row: int) -> int:
        chunk = self._chunk(column, bisect.bisect(self._bounds, row) - 1)
        return max(1, int(chunk.total_uncompressed_size // chunk.num_values))

    def _load(self, column: str, group: int) -> Any:
        leaf = self._metadata.schema.column(self._columns[column]).path
        with self._opened(self._metadata) as file:
            table = file.read_row_group(group, [leaf], use_threads=False)
        return table.flatten().column(0)

    @contextlib.contextmanager
    def _opened(self, metadata: Any) -> Iterator[Any]:
        import pyarrow as pa  # late, because it is slow to import
        import pyarrow.parquet as pq

        with self._files.open(self.path) as stream:
            try:
                yield pq.ParquetFile(
                    stream, metadata=metadata, pre_buffer=False, page_checksum_verification=True
                )
            except (pa.ArrowException, OSError):
                raise DamagedError("its part of the Parquet file cannot be read") from None
