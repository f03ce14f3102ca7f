"""--sample: rank each split's rows by a hash of their ids, and keep those that rank first."""

import contextlib
import hashlib
import heapq
from collections import defaultdict
from collections.abc import Iterable, Iterator

from soundshard.configs.recipe import Audio, Limits
from soundshard.core.drops import DropError, filtered
from soundshard.core.errors import UsageError
from soundshard.core.row import Row
from soundshard.pipeline.request import sample_size
from soundshard.processing.audio.decode import claimed_seconds, decode
from soundshard.storage.ahead import map_ahead

_RANKS = 2**64
_NOT_SAMPLED = filtered("not_sampled", "--sample leaves it out.")


def sampled(rows: Iterable[Row], size: str) -> Iterator[Row]:
    """Yield all rows, and mark those outside the sample as filtered. `rows` is read twice."""
    share, seconds = sample_size(size)
    usable = (row for row in rows if row.drop is None)
    last = _by_length(usable, seconds) if seconds else _first_of_each_split(usable)
    for row in rows:
        # A fault in a row that is not wanted is no reason to stop.
        can_leave_out = row.drop is None or (
            row.drop.outcome == "rejected" and row.id and row.split
        )
        if can_leave_out and _rank(row) > max(share * _RANKS, last.get(row.split, _RANKS)):
            row.drop, row.fingerprint = _NOT_SAMPLED, ""
        yield row


def _first_of_each_split(rows: Iterable[Row]) -> dict[str, int]:
    """The lowest rank in each split. That row is always kept, so no split becomes empty."""
    first: dict[str, int] = {}
    for row in rows:
        first[row.split] = min(_rank(row), first.get(row.split, _RANKS))
    return first


def _by_length(rows: Iterable[Row], seconds: float) -> dict[str, int]:
    """The rank at which each split has `seconds` of audio. It skips rows that rank too late."""
    last: dict[str, int] = {}
    chosen: dict[str, list[tuple[int, float]]] = defaultdict(list)  # heaps, the last row on top
    totals: dict[str, float] = defaultdict(float)
    possible = (row for row in rows if _rank(row) < last.get(row.split, _RANKS))
    for row, length in map_ahead(lambda row: (row, _seconds(row)), possible):
        heap = chosen[row.split]
        heapq.heappush(heap, (-_rank(row), length))
        totals[row.split] += length
        while totals[row.split] - heap[0][1] >= seconds:
            totals[row.split] -= heapq.heappop(heap)[1]
        if totals[row.split] >= seconds:
            last[row.split] = -heap[0][0]
    return last


def _seconds(row: Row) -> float:
    if row.container:
        raise UsageError("Precomputed arrays have no length in hours. Give --sample a percentage.")
    seconds = row.stored.seconds if row.stored else claimed_seconds(row)
    if seconds is None:  # as in a browser's recordings
        with contextlib.suppress(DropError):
            audio = decode(row, Audio(sample_rate="native"), Limits())
            seconds = len(audio.samples) / audio.sample_rate
    return round((seconds or 0) * 1024) / 1024  # so that sums are exact in any order


def _rank(row: Row) -> int:
    """A hash of the id. Never change it, or every user's sample would change.

    It differs from the hash of --split, so that the sample is independent of the splits.
    """
    return int.from_bytes(hashlib.sha256(b"sample/" + row.id.encode()).digest()[:8])
