"""Put a split's records in order, and cut that order into shards, without holding it.

1. `Spill` puts records to rest in work files, and their references into buckets. A bucket is a
   stretch of the order that is small enough to sort.
2. `list_buckets` gathers the pieces of each, and `sort_bucket` sorts one.
3. `cut_into_shards` goes by the buckets' counts to tell each shard which ranks are its own.
"""

import bisect
import itertools
import math
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import xxhash

from soundshard import storage
from soundshard.dataset.encoding.encoder import Encoded
from soundshard.dataset.record import Record
from soundshard.dataset.records.schema import Schema
from soundshard.transforms.work import blocks
from soundshard.transforms.work.blocks import Block, BlockFile, unique_name
from soundshard.transforms.work.duplicates import find_duplicates
from soundshard.transforms.work.job import Job, SplitPlan
from soundshard.transforms.work.notes import SPILLED, BucketPart, Note, all_notes

NOTE_SUFFIX = ".note"
BUCKET_RECORDS = 2**14

# A kill loses what is in a spill's open files, and no more.
MAX_SECONDS, MAX_BYTES, MAX_RECORDS = 20, 256 * 2**20, 2**14
_MOST_FILES = 16


class SortedBucket(NamedTuple):
    """A bucket in its final order."""

    split: str
    bucket: int
    block: Block
    records: int
    has_new: bool  # or has lost a published record as a duplicate
    last_uses: dict[str, int]  # each work file's last rank here, where those are freed


class ShardTask(NamedTuple):
    """One shard to write."""

    number: int  # among all of the run's, in the order in which to write them
    split: str
    ranges: list[tuple[Block, int, int]]  # a sorted bucket, a first rank in it and an end


class ExpectedShards(NamedTuple):
    """What the writers are to do, for publishing to check."""

    tasks: int
    records: dict[str, int]  # by split
    frees: dict[int, list[str]]  # the work files that no later task needs


def shuffle_key(job: Job) -> Callable[[Record], bytes]:
    """Hashing ids, not positions, makes the order independent of the manifest's and of timing."""
    salt = f"{job.run if job.plan.seed is None else job.plan.seed}/"
    return lambda record: xxhash.xxh3_128_digest((salt + record.id).encode())


class Buckets:
    def __init__(self, job: Job) -> None:
        self._plan, self._key = job.plan, shuffle_key(job)
        self._records: dict[tuple[str, int], list[Record]] = defaultdict(list)
        self.count = 0

    def __iter__(self) -> Iterator[Record]:
        return itertools.chain(*self._records.values())

    def add(self, split: str, record: Record) -> float:
        """Returns roughly how far through the order the record comes, from 0 to below 1."""
        plan = self._plan.splits[split]
        if plan.is_shuffled:
            share, records = int.from_bytes(self._key(record)[:4]) / 2**32, float(plan.records)
        else:
            share, records = record.row / self._plan.rows, self._plan.rows * plan.records_per_row
        self._records[split, int(share * math.ceil(records / BUCKET_RECORDS))].append(record)
        self.count += 1
        return share

    def save(self, file: BlockFile, is_reused: bool) -> list[BucketPart]:
        return [BucketPart(*key, is_reused, file.save(part)) for key, part in self._records.items()]


class Spill:
    """Closes its files from time to time, with a note from which a run can resume.

    Where work files are freed, each takes one stretch of the shuffled order. Only the few shards
    across that stretch need it, so the run takes little more disk than its output, and not twice.
    """

    def __init__(self, job: Job) -> None:
        self._job = job
        self._stretches = min(_MOST_FILES, job.plan.shards) if job.plan.frees_work else 1
        self._open()

    def _open(self) -> None:
        self._buckets = Buckets(self._job)
        self._files: dict[int, BlockFile] = {}
        self._schemas: dict[int, Schema] = {}
        self._clips_to_come: dict[int, int] = {}
        self._row, self._size, self._deadline = -1, 0, time.monotonic() + MAX_SECONDS

    def add(self, clip: Encoded) -> list[str]:
        """Like `close`, gives the paths of the notes that have become safe to use."""
        closed = []
        if clip.row != self._row:
            is_full = self._size >= MAX_BYTES or self._buckets.count >= MAX_RECORDS
            if is_full or time.monotonic() >= self._deadline:
                closed = self.close()
            self._row = clip.row
        self._clips_to_come[clip.row] = self._clips_to_come.get(clip.row, clip.parts) - 1
        self._schemas.update(clip.schemas)
        for record, data in clip.records:
            stretch = int(self._buckets.add(clip.split, record) * self._stretches)
            if stretch not in self._files:
                self._files[stretch] = BlockFile(self._job.path("spill", unique_name(".records")))
            record.file, record.offset, _, _ = self._files[stretch].append(data, record.crc)
            self._size += len(data)
        return closed

    def close(self) -> list[str]:
        paths = [self._save()] if self._files else []
        self._open()
        return paths

    def _save(self) -> str:
        for file in self._files.values():
            file.close()
        parts = Counter(record.row for record in self._buckets)
        for record in self._buckets:
            record.parts = parts[record.row] + max(0, self._clips_to_come[record.row])
        name = self._job.path("spill", unique_name())
        with BlockFile(f"{name}.index") as index:
            pieces = self._buckets.save(index, is_reused=False)
        return blocks.save(name + NOTE_SUFFIX, Note(pieces, self._schemas))


def list_buckets(job: Job, spilled: list[str]) -> Iterator[Block]:
    """A block for each bucket, with its pieces and the rows to take out of them."""
    blocks.save(job.path(SPILLED), spilled)
    buckets, rejected, remade = defaultdict(list), set[int](), set[int]()
    for note in all_notes(job):
        for piece in note.pieces:
            buckets[piece.split, piece.bucket].append(piece)
        rejected.update(one.row for one in note.dropped if one.drop.outcome == "rejected")
        remade.update(note.remade)
    if len(rejected) > job.plan.max_rejects:
        return  # publishing will refuse, so writing shards would be wasted
    copies = set()
    if job.plan.duplicate_inputs_hash is not None:
        records = _records_in(job, list(itertools.chain(*buckets.values())), rejected, remade)
        found = find_duplicates(job, ((piece.split, record) for piece, record in records))
        Note(dropped=found).save(job, "duplicates")
        copies = {one.row for one in found}
    with BlockFile(job.path("buckets", unique_name())) as file:
        withdrawn = file.save((rejected, remade, copies))
        listed = [file.save((pieces, withdrawn)) for pieces in buckets.values()]
    yield from listed


def sort_bucket(job: Job, bucket: Block) -> SortedBucket:
    pieces, withdrawn = bucket.load(tuple[list[BucketPart], Block])
    rejected, remade, copies = withdrawn.load(tuple[set[int], set[int], set[int]])
    records, has_new = [], False
    for piece, record in _records_in(job, pieces, rejected, remade):
        if record.row in copies:
            has_new |= piece.is_reused
        else:
            has_new |= not piece.is_reused
            records.append(record)

    split, number, _, _ = pieces[0]
    is_shuffled = job.plan.splits[split].is_shuffled
    records.sort(key=shuffle_key(job) if is_shuffled else lambda record: (record.row, record.part))
    with BlockFile(job.path("buckets", unique_name())) as file:
        block = file.save(records)
    ours = job.path("")
    uses = enumerate(records) if job.plan.frees_work else ()
    last_uses = {record.file: rank for rank, record in uses if record.file.startswith(ours)}
    return SortedBucket(split, number, block, len(records), has_new, last_uses)


def _records_in(
    job: Job, pieces: list[BucketPart], rejected: set[int], remade: set[int]
) -> Iterator[tuple[BucketPart, Record]]:
    loaded = storage.map_near(job.work, lambda piece: piece.block.load(list[Record]), pieces)
    for piece, found in zip(pieces, loaded, strict=True):
        # A row is kept whole or not at all, and is never part old and part new.
        left_out = remade if piece.is_reused else rejected
        yield from ((piece, record) for record in found if record.row not in left_out)


def cut_into_shards(job: Job, buckets: Iterable[SortedBucket]) -> list[ShardTask]:
    by_split = defaultdict(list)
    for bucket in sorted(buckets):
        by_split[bucket.split].append(bucket)

    shards, records = [], {}
    for split, own in by_split.items():
        plan = job.plan.splits[split]
        if not plan.stays_if_nothing_is_new or any(bucket.has_new for bucket in own):
            starts = [0, *itertools.accumulate(bucket.records for bucket in own)]
            records[split] = starts[-1]
            for first, end in itertools.pairwise(_bounds(job, plan, starts[-1])):
                shards.append((first / starts[-1], split, list(_ranges(own, starts, first, end))))

    # All splits go through their orders together, since they share their work files.
    shards.sort(key=lambda shard: shard[:2])
    tasks, last_task = [], dict[str, int]()
    for number, (_, split, ranges) in enumerate(shards):
        tasks.append(ShardTask(number, split, [(b.block, first, end) for b, first, end in ranges]))
        for bucket, first, _ in ranges:
            last_task |= {file: number for file, rank in bucket.last_uses.items() if rank >= first}
    frees: dict[int, list[str]] = {task.number: [] for task in tasks}
    for file, number in last_task.items():
        frees[number].append(file)
    blocks.save(job.path("shards"), ExpectedShards(len(tasks), records, frees))
    return tasks


def _bounds(job: Job, plan: SplitPlan, count: int) -> list[int]:
    """Where each shard starts, then the end."""
    if plan.records_per_shard and (job.plan.seed is not None or not plan.is_shuffled):
        return [*range(0, count, plan.records_per_shard), count]
    return sorted({count * shard // plan.shards for shard in range(plan.shards + 1)})  # none empty


def _ranges(
    buckets: Sequence[SortedBucket], starts: Sequence[int], first: int, end: int
) -> Iterator[tuple[SortedBucket, int, int]]:
    for at in range(bisect.bisect_right(starts, first) - 1, bisect.bisect_left(starts, end)):
        yield buckets[at], max(first - starts[at], 0), min(end, starts[at + 1]) - starts[at]
