"""Rows on disk, because a corpus may have more than fit in memory."""

import itertools
import tempfile
from collections.abc import Iterable, Iterator

import msgspec

from soundshard.core.row import Row

_BYTES_IN_MEMORY = 16 * 2**20


class RowFile:
    """Stores rows once, and gives them back any number of times, one pass at a time."""

    def __init__(self, rows: Iterable[Row]) -> None:
        self._file = tempfile.SpooledTemporaryFile(_BYTES_IN_MEMORY)  # noqa: SIM115
        remaining, encoder = iter(rows), msgspec.json.Encoder()
        while lines := encoder.encode_lines(itertools.islice(remaining, 1000)):
            self._file.write(lines)

    def __iter__(self) -> Iterator[Row]:
        self._file.seek(0)
        return map(msgspec.json.Decoder(Row).decode, self._file)

    def __del__(self) -> None:
        self._file.close()
