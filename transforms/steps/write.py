"""From ordered references to sealed shards."""

from collections.abc import Iterable, Iterator
from typing import Any

import apache_beam as beam
from apache_beam.io.filesystem import CompressionTypes
from apache_beam.pvalue import AsIter, PCollection

from soundshard.transforms.steps.filesystem import beam_path
from soundshard.transforms.steps.plumbing import JobTransform, Spread
from soundshard.transforms.work import lanes, status
from soundshard.transforms.work.fetch import Fetcher, Step
from soundshard.transforms.work.job import SHARDS_FOLDER, Job
from soundshard.transforms.work.seal import seal
from soundshard.transforms.work.shards import write_shard


class WriteShards(JobTransform):
    """`Shuffle`'s splits → (split, position, path) for each shard, in the work folder."""

    def expand(self, splits: Any) -> PCollection:
        return [
            references | f"Split{number}" >> self._sink(split, number)
            for number, (split, references) in enumerate(splits.items())
        ] | beam.Flatten()

    def _sink(self, split: str, number: int) -> beam.PTransform:
        sink = _WriteByRank if self._job.is_repeatable(split) else _WriteToTFRecord
        return sink(self._job, split, number)


class _Sink(JobTransform):
    def __init__(self, job: Job, split: str, number: int) -> None:
        super().__init__(job)
        self._split, self._number = split, number


class _WriteToTFRecord(_Sink):
    def expand(self, references: PCollection) -> PCollection:
        job, split = self._job, self._split
        prefix = job.path(SHARDS_FOLDER, str(self._number), "shard")
        count = job.plan.splits[split].shards
        renamed = references | beam.io.WriteToTFRecord(
            beam_path(prefix),
            coder=_FetchingCoder(job, split),
            num_shards=count,
            compression_type=CompressionTypes.UNCOMPRESSED,
        )

        def name_shards(_: bytes, _renamed: Iterable[str]) -> Iterator[Any]:
            # Retried, the sink would not name the shards that its first attempt had renamed.
            return ((split, at, f"{prefix}-{at:05d}-of-{count:05d}") for at in range(count))

        once = references.pipeline | "Once" >> beam.Impulse()
        return once | "Name" >> beam.FlatMap(name_shards, AsIter(renamed))


class _WriteByRank(_Sink):
    """Beam's sink starts at a random shard, so it cannot write the same bytes twice."""

    def expand(self, shards: PCollection) -> PCollection:
        job, split = self._job, self._split
        return (
            shards
            | "Key" >> beam.Map(lambda shard: (shard[0], shard)).with_output_types(tuple[int, Any])
            | Spread()
            | "Write"
            >> beam.MapTuple(lambda at, shard: (split, at, write_shard(job, split, at, shard)))
        )


class _FetchingCoder(beam.coders.Coder):
    """To the sink, "encoding" a reference gives the record that it points to."""

    def __init__(self, job: Job, split: str) -> None:
        self._job, self._split = job, split
        self._fetcher: Fetcher | None = None
        self._shard: int | None = None

    def encode(self, numbered: tuple[int, Step]) -> bytes:
        shard, step = numbered
        if self._shard not in (shard, None):  # the sink closes one before it begins the next
            lanes.note_written(self._job, self._split, self._shard)
        self._shard, self._fetcher = shard, self._fetcher or Fetcher(self._job.work)
        status.board(self._job).count(status.Phase.WRITE)
        return self._fetcher.take(*step)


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
