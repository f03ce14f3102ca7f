"""A split's references in their final order, cut into shards and saved as one small table.

The sink is sent positions in this table: a runner spends about 1 kB on each whole reference.
"""

import bisect
import functools
import itertools
import struct
from collections.abc import Iterable, Iterator

import msgspec

from soundshard.transforms import storage
from soundshard.transforms.work.job import Job
from soundshard.transforms.work.references import Reference, unique_name

_ROW = struct.Struct("<IQQI")  # a reference, with its file as a number


class Order(msgspec.Struct):
    name: str
    split: str
    files: list[str]
    table: bytes
    bounds: list[int]  # where each shard starts, then the end

    def reference(self, position: int) -> Reference:
        file, offset, length, crc = _ROW.unpack_from(self.table, position * _ROW.size)
        return self.files[file], offset, length, crc

    def shards(self) -> list[range]:
        return list(itertools.starmap(range, itertools.pairwise(self.bounds)))

    def shard_of(self, position: int) -> int:
        return bisect.bisect_right(self.bounds, position) - 1

    def in_turn(self) -> Iterator[int]:
        """All positions, such that dealing them out in turn gives each shard its stretch."""
        for turn in itertools.zip_longest(*self.shards()):
            yield from (position for position in turn if position is not None)


def save_order(job: Job, split: str, references: Iterable[Reference]) -> Order:
    files: dict[str, int] = {}
    table = bytearray()
    for file, *place in references:
        table += _ROW.pack(files.setdefault(file, len(files)), *place)
    bounds = _bounds(job, split, len(table) // _ROW.size)
    order = Order(unique_name(""), split, list(files), bytes(table), bounds)
    storage.write(job.path("orders", order.name), msgspec.msgpack.encode(order))
    return order


@functools.lru_cache(maxsize=4)
def read_order(job: Job, name: str) -> Order:
    return msgspec.msgpack.decode(storage.read(job.path("orders", name)), type=Order)


def _bounds(job: Job, split: str, count: int) -> list[int]:
    plan = job.plan.splits[split]
    if not job.is_repeatable(split):  # dealing in turn gives the first shards one more
        each, more = divmod(count, plan.shards)
        bounds = [each * shard + min(shard, more) for shard in range(plan.shards + 1)]
    elif plan.records_per_shard:
        bounds = [*range(0, count, plan.records_per_shard), count]
    else:
        bounds = [count * shard // plan.shards for shard in range(plan.shards + 1)]
    return sorted(set(bounds))  # no shard is empty
