"""From ordered references to sealed shards."""

from collections.abc import Iterable, Iterator
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import AsIter, PCollection

from soundshard.transforms.steps.filesystem import COMPRESSION_TYPES, DENSE_TYPE, beam_path
from soundshard.transforms.steps.plumbing import JobTransform, Spread
from soundshard.transforms.work import lanes, status
from soundshard.transforms.work.fetch import Fetcher
from soundshard.transforms.work.job import SHARDS_FOLDER, Job
from soundshard.transforms.work.order import read_order
from soundshard.transforms.work.seal import seal
from soundshard.transforms.work.shards import holds_only_flac, write_shard


class WriteShards(JobTransform):
    """`Shuffle`'s splits → (split, position, path) for each shard, in the work folder."""

    def expand(self, splits: Any) -> PCollection:
        return [
            places | f"Split{number}" >> self._sink(split, number)
            for number, (split, places) in enumerate(splits.items())
        ] | beam.Flatten()

    def _sink(self, split: str, number: int) -> beam.PTransform:
        sink = _WriteByRank if self._job.is_repeatable(split) else _WriteToTFRecord
        return sink(self._job, split, number)


class _Sink(JobTransform):
    def __init__(self, job: Job, split: str, number: int) -> None:
        super().__init__(job)
        self._split, self._number = split, number


class _WriteToTFRecord(_Sink):
    def expand(self, places: PCollection) -> PCollection:
        job, split = self._job, self._split
        prefix = job.path(SHARDS_FOLDER, str(self._number), "shard")
        count, recipe = job.plan.splits[split].shards, job.recipe(split)
        write = beam.io.WriteToTFRecord(
            beam_path(prefix),
            coder=_FetchingCoder(job),
            num_shards=count,
            compression_type=COMPRESSION_TYPES[recipe.output.compression],
        )
        if holds_only_flac(recipe):
            write._sink.mime_type = DENSE_TYPE
        renamed = places | write

        def name_shards(_: bytes, _renamed: Iterable[str]) -> Iterator[Any]:
            # Retried, the sink would not name the shards that its first attempt had renamed.
            return ((split, at, f"{prefix}-{at:05d}-of-{count:05d}") for at in range(count))

        once = places.pipeline | "Once" >> beam.Impulse()
        return once | "Name" >> beam.FlatMap(name_shards, AsIter(renamed))


class _WriteByRank(_Sink):
    """Beam's sink starts at a random shard, so it cannot write the same bytes twice."""

    def expand(self, shards: PCollection) -> PCollection:
        job, split = self._job, self._split

        def write(order_name: str, number: int) -> tuple[str, int, str]:
            return split, number, write_shard(job, read_order(job, order_name), number)

        return (
            shards
            | "Key" >> beam.Map(lambda shard: (shard[1], shard)).with_output_types(tuple[int, Any])
            | Spread()
            | "Write" >> beam.MapTuple(write)
        )


class _FetchingCoder(beam.coders.Coder):
    """To the sink, "encoding" a position in an order gives the record that belongs there."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._fetcher: Fetcher | None = None

    def encode(self, place: tuple[str, int]) -> bytes:
        job, fetcher, (order_name, position) = self._job, self._fetcher, place
        if not (fetcher and fetcher.order.name == order_name and position in fetcher.positions):
            if fetcher:  # the sink closes one shard before it begins the next
                lanes.note_written(job, fetcher.order, fetcher.shard)
            order = read_order(job, order_name)
            fetcher = self._fetcher = Fetcher(job.work, order, order.shard_of(position))
        status.board(job).count(status.Phase.WRITE)
        return fetcher.take(position)


class Seal(JobTransform):
    """Written shards → the path of each one's `Sealed`."""

    def expand(self, shards: PCollection) -> PCollection:
        job = self._job
        return (
            shards
            | "Key" >> beam.Map(lambda shard: (shard[2], shard)).with_output_types(tuple[str, Any])
            | Spread()
            | "Check" >> beam.Map(lambda shard: seal(job, *shard))
        )
