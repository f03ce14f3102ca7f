"""Which records go into which shard, and a writer whose bytes depend on nothing else."""

import itertools
from collections.abc import Iterator, Sequence

from soundshard.transforms import storage
from soundshard.transforms.records import framing
from soundshard.transforms.work import lanes, status
from soundshard.transforms.work.fetch import Fetcher, Step, steps
from soundshard.transforms.work.job import SHARDS_FOLDER, Job
from soundshard.transforms.work.references import Reference, unique_name


def divide(job: Job, split: str, references: list[Reference]) -> list[list[Reference]]:
    """A stretch of the order for each shard that is not empty."""
    plan, count = job.plan.splits[split], len(references)
    if not job.is_repeatable(split):  # dealing in turn gives the first shards one more
        each, more = divmod(count, plan.shards)
        bounds = [each * shard + min(shard, more) for shard in range(plan.shards + 1)]
    elif plan.records_per_shard:
        bounds = [*range(0, count, plan.records_per_shard), count]
    else:
        bounds = [count * shard // plan.shards for shard in range(plan.shards + 1)]
    return [references[start:stop] for start, stop in itertools.pairwise(bounds) if start < stop]


def in_turn(shards: Sequence[Sequence[Reference]]) -> Iterator[tuple[int, Step]]:
    """With its shard's number, each step in the order in which Beam's sink deals them back."""
    for turn in itertools.zip_longest(*map(steps, shards)):
        yield from enumerate(filter(None, turn))


def write_shard(job: Job, split: str, number: int, references: Sequence[Reference]) -> str:
    path = job.path(SHARDS_FOLDER, unique_name(""))
    fetcher, board = Fetcher(job.work), status.board(job)
    with storage.create(path) as file:
        for reference, later in steps(references):
            *_, crc = reference
            file.writelines(framing.frame(fetcher.take(reference, later), crc))
            board.count(status.Phase.WRITE)
    lanes.note_written(job, split, number)
    return path
