"""Free work files while the shards are written, so that a run on one disk needs little more than
its output, and fills pages that it has just freed.

A shard is a stretch of the shuffled order. So `Spill` sorts records roughly, into lanes that are
stretches of it too, and a lane's files are needed only until the few shards across it are written.
"""

import functools
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from soundshard.transforms import storage
from soundshard.transforms.work.job import RECORDS_FOLDER, Job
from soundshard.transforms.work.ledger import shuffle_key
from soundshard.transforms.work.order import Order, read_order

_LANES = 16  # for all splits together: each is an open file in every worker


class Lane(NamedTuple):
    folder: str  # relative to Job.work
    number: int = 0


class Lanes:
    def __init__(self, job: Job) -> None:
        self._job, self._key = job, shuffle_key(job)
        self._shared = Lane(storage.join(job.run, RECORDS_FOLDER))
        self._lanes = {
            split: [
                Lane(_folder(job, split), n) for n in range(count if job.shuffles(split) else 1)
            ]
            for split, count in _lane_counts(job).items()
        }

    def lane_of(self, split: str, record_id: str) -> Lane:
        lanes = self._lanes.get(split)
        return lanes[self._key(record_id)[0] * len(lanes) // 256] if lanes else self._shared


def note_written(job: Job, order: Order, shard: int) -> None:
    """Say that a shard is closed, and free what only the shards closed so far have needed."""
    if order.split in _lane_counts(job):
        storage.write(job.path("written", order.name, str(shard)), b"")
        waiting = _waiting(job, order.name)
        for number in list(waiting):
            if not storage.stat(job.path("written", order.name, str(number))):  # another worker's
                break
            _freeing().submit(storage.delete, waiting.pop(number))


@functools.cache
def _freeing() -> ThreadPoolExecutor:
    """A disk may take its time. What is missed or fails here goes with the work folder."""
    return ThreadPoolExecutor(1)


@functools.lru_cache(maxsize=_LANES)
def _waiting(job: Job, order_name: str) -> dict[int, list[str]]:
    """The files that this process has not freed yet, by the last shard that needs them."""
    order = read_order(job, order_name)
    shards = dict(enumerate(order.shards()))
    last_use = {order.reference(at)[0]: number for number in shards for at in shards[number]}
    files: dict[int, list[str]] = {number: [] for number in shards}
    for file, number in last_use.items():
        if file.startswith(f"{_folder(job, order.split)}/"):  # others may serve other splits too
            files[number].append(storage.join(job.work, file))
    return files


@functools.lru_cache(maxsize=1)
def _lane_counts(job: Job) -> dict[str, int]:
    """Of the splits that are large enough to gain. On a store, more files only cost requests."""
    if job.plan.may_retry or not storage.is_local(job.work):
        return {}
    shards = {name: split.shards for name, split in job.plan.splits_to_write.items()}
    total = max(_LANES, sum(shards.values()))
    return {name: lanes for name, count in shards.items() if (lanes := _LANES * count // total) > 1}


def _folder(job: Job, split: str) -> str:
    return storage.join(job.run, RECORDS_FOLDER, split)
