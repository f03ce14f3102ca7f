"""Which records make which batch: a pure function of the index, a seed and the epoch's number.

Records stream from a few shards at a time into pools. Each pool is cut into batches, which
are shuffled. Ranks take turns in the one list that results, so a count says what has been used.
"""

import itertools
import math
import warnings
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from soundshard.core.words import count
from soundshard.dataset.reading.stored import WINDOW, Places

# A reader may have to hold a pool, so it is small. But padding grows as a pool has fewer batches.
_POOL_BYTES, _LARGEST_POOL_BYTES = 2**28, 2**30
_POOL_BATCHES = 48
# By what share of a batch a record may stray from its place by length. It varies the grouping.
_STRAY = 0.5


class ShardSet(NamedTuple):
    shards: list[Places]  # the records of each, in stored order
    can_seek: bool
    per_epoch: int


class Limits(NamedTuple):
    seconds: float | None  # of a batch with its padding
    records: int | None


class Epoch(NamedTuple):
    records: Places  # batch after batch
    edges: NDArray[np.int64]  # batch n is records[edges[n] : edges[n + 1]]
    pools: NDArray[np.int64]  # likewise


def plan(
    sources: Sequence[ShardSet],
    seconds: NDArray[np.float64],
    sizes: NDArray[np.int64],
    limits: Limits,
    seed: int,
    epoch: int,
) -> Epoch:
    records = _interleaved([_stream(each, (seed, n), epoch) for n, each in enumerate(sources)])
    pools = _pool_edges(records, sources, seconds, sizes, limits)
    random = np.random.default_rng([seed, epoch, 0, 0, 1])
    counts: list[int] = []
    for start, stop in itertools.pairwise(pools):
        pool = records[start:stop]
        batches = list(_batches(pool[_order(random, len(pool))], seconds, limits, random))
        batches = [batches[number] for number in _order(random, len(batches))]
        if stop == len(records):  # so that the last step can be split among many ranks
            fullest = max(reversed(range(len(batches))), key=lambda n: len(batches[n]))
            batches.append(batches.pop(fullest))
        records[start:stop] = np.concatenate(batches)
        counts += map(len, batches)
    return Epoch(records, np.cumsum([0, *counts]), pools)


def steps_of_rank(spans: Places, rank: int, ranks: int, drop_remainder: bool) -> Places:
    """A rank's turns among batches, of which each is a row: its first record and its end.

    Only the last step is evened out. Were an earlier one changed to help it, a count of batches
    would no longer say which records have been used.
    """
    whole = len(spans) // ranks * ranks
    if whole == len(spans) or drop_remainder:
        return spans[rank:whole:ranks].copy()
    counts = spans[whole:, 1] - spans[whole:, 0]
    if counts.sum() < ranks:
        warnings.warn(
            f"The epoch's last step has {count(int(counts.sum()), 'record')} for {ranks} ranks, so "
            "some get a batch of none. To leave that step out, give drop_remainder=True.",
            stacklevel=3,
        )
    pieces = np.ones_like(counts)
    for _ in range(ranks - len(counts)):
        pieces[(counts / pieces).argmax()] += 1
    last = [
        span
        for first, records, parts in zip(spans[whole:, 0], counts, pieces, strict=True)
        for span in itertools.pairwise(first + records * np.arange(parts + 1) // parts)
    ]
    return np.vstack([spans[rank:whole:ranks], last[rank]])


def joined(arrays: Sequence[NDArray[Any]]) -> NDArray[Any]:
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)


def _stream(source: ShardSet, seed: tuple[int, int], epoch: int) -> Places:
    """An epoch's piece of a source's endless passes, so that a mix draws its records evenly."""
    if not source.per_epoch:
        return np.empty(0, np.int32)
    total = sum(map(len, source.shards))
    first, skip = divmod(epoch * source.per_epoch, total)
    passes = range(first, first + math.ceil((skip + source.per_epoch) / total))
    records = [_one_pass(source, np.random.default_rng([*seed, n, 1])) for n in passes]
    return joined(records)[skip : skip + source.per_epoch]


def _one_pass(source: ShardSet, random: np.random.Generator) -> Places:
    shards = [source.shards[number] for number in _order(random, len(source.shards))]
    if source.can_seek:  # or a dataset of few shards would always have the same pools
        shards = [np.roll(shard, int(random.random() * len(shard))) for shard in shards]
    lanes = range(min(WINDOW, len(shards)))
    return _interleaved([np.concatenate(shards[lane::WINDOW]) for lane in lanes])


def _interleaved(streams: Sequence[Places]) -> Places:
    """Each keeps its order, and is spread evenly from the start to the end."""
    if len(streams) == 1:
        return streams[0]
    progress = np.concatenate([(np.arange(len(each)) + 0.5) / (len(each) or 1) for each in streams])
    return np.concatenate(streams)[progress.argsort(kind="stable")]


def _pool_edges(
    records: Places,
    sources: Sequence[ShardSet],
    seconds: NDArray[np.float64],
    sizes: NDArray[np.int64],
    limits: Limits,
) -> NDArray[np.int64]:
    if not len(records):
        return np.zeros(1, np.int64)
    batches = len(records) / (limits.records or math.inf)
    total = int(sizes[records].sum())
    pools = total / _POOL_BYTES
    if limits.seconds:
        batches = max(batches, seconds[records].sum() / limits.seconds)
        pools = max(min(pools, batches / _POOL_BATCHES), total / _LARGEST_POOL_BYTES)
    # Copies of a record are equally long, so in one pool they would share a batch.
    passes = max(s.per_epoch / sum(map(len, s.shards)) for s in sources if s.per_epoch)
    pools = max(1, min(max(round(pools), math.ceil(passes)), int(batches / 4)))
    unit = limits.records or 1
    starts = np.arange(pools) * len(records) // pools // unit * unit
    return np.append(np.unique(starts), len(records))


def _batches(
    pool: Places, seconds: NDArray[np.float64], limits: Limits, random: np.random.Generator
) -> Iterator[Places]:
    most = limits.records or len(pool)
    if limits.seconds is None:
        yield from (pool[start : start + most] for start in range(0, len(pool), most))
        return
    pool = pool[seconds[pool].argsort(kind="stable")]
    per_batch = np.minimum(limits.seconds / np.maximum(seconds[pool], 1e-9), most)
    stray = random.random(len(pool)) * (_STRAY * np.minimum(per_batch, len(pool)) + 1)
    pool = pool[(np.arange(len(pool)) + stray).argsort(kind="stable")]
    start, longest, limit = 0, 0.0, limits.seconds
    for number, length in enumerate(seconds[pool].tolist()):
        if length > longest:
            longest = length
        if number - start == most or (number - start + 1) * longest > limit:
            yield pool[start:number]
            start, longest = number, length
    yield pool[start:]


def _order(random: np.random.Generator, size: int) -> NDArray[np.int64]:
    """NumPy may change its own shuffle, and a run must resume after an upgrade."""
    return random.random(size).argsort(kind="stable")
