"""What is counted about the rows that may give records, to estimate the size of each split."""

import heapq
from collections import defaultdict
from dataclasses import dataclass, field

import xxhash

from soundshard.core.row import Row

_SAMPLE_ROWS = 32


@dataclass
class Stratum:
    """Rows whose sizes can be compared: whole files by bytes, or parts of files by seconds."""

    rows: int = 0
    weight: float = 0
    _heap: list[tuple[int, int, Row]] = field(default_factory=list)

    def add(self, row: Row) -> None:
        self.rows += 1
        self.weight += weight(row)
        # Chosen by id, so that the same rows give the same sample in any order.
        rank = xxhash.xxh3_64_intdigest(row.id.encode())
        if len(self._heap) < _SAMPLE_ROWS:
            heapq.heappush(self._heap, (rank, row.number, row))
        elif rank > self._heap[0][0]:
            heapq.heapreplace(self._heap, (rank, row.number, row))

    @property
    def sample(self) -> list[Row]:
        return [row for _, _, row in sorted(self._heap)]


def weight(row: Row) -> float:
    """How large a row is, compared with the others of its stratum."""
    if row.member is not None:
        return 1
    return row.duration or row.size


@dataclass
class Candidates:
    """The rows of a split that nothing rules out before decoding."""

    rows: int = 0
    source_bytes: int = 0
    in_order: xxhash.xxh3_128 = field(default_factory=xxhash.xxh3_128)  # of their ids
    strata: dict[bool, Stratum] = field(default_factory=lambda: defaultdict(Stratum))

    def add(self, row: Row) -> None:
        self.rows += 1
        self.source_bytes += row.size
        self.in_order.update(f"{row.id}\0".encode())
        self.strata[row.duration is not None].add(row)
