"""Put records to rest in work files, and shuffle the references to them."""

from collections.abc import Iterable, Iterator
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import PCollection, TaggedOutput
from apache_beam.transforms.window import GlobalWindows

from soundshard.transforms.encode import Encoded
from soundshard.transforms.steps.plumbing import JobTransform, side_outcomes
from soundshard.transforms.work import spill
from soundshard.transforms.work.job import Job
from soundshard.transforms.work.ledger import settle
from soundshard.transforms.work.order import save_order


class Spill(JobTransform):
    """Encoded clips → (split, references to the records of a closed work file)."""

    def expand(self, encoded: PCollection) -> PCollection:
        return encoded | "Append" >> beam.ParDo(_SpillFn(self._job))


class _SpillFn(beam.DoFn):
    def __init__(self, job: Job) -> None:
        self._job = job

    def start_bundle(self) -> None:
        self._spill = spill.Spill(self._job)

    def process(self, clip: Encoded) -> Iterable[Any]:
        return self._spill.add(clip)

    def finish_bundle(self) -> Iterator[Any]:
        return map(GlobalWindows.windowed_value, self._spill.close())


class Shuffle(JobTransform):
    """Gathers each split's references and sorts them.

    Reshuffle would not change their order, and Beam's sink only fills its shards evenly when all
    its input comes in one bundle. Gives the paths of the ledgers, and by split the name of its
    `Order` with each position in it or, where the order is repeatable, with each shard's number.
    """

    def expand(self, spilled: PCollection) -> Any:
        tags = {split: f"split{n}" for n, split in enumerate(self._job.plan.splits_to_write)}
        sort = beam.ParDo(_SortFn(self._job, tags)).with_outputs(*tags.values(), main="ledgers")
        outputs = (
            (spilled, *side_outcomes(spilled.pipeline, self._job))
            | beam.Flatten()
            | "Key" >> beam.Map(lambda outcome: outcome).with_output_types(tuple[str, Any])
            | beam.GroupByKey()
            | "Sort" >> sort
        )
        return outputs.ledgers, {split: outputs[tag] for split, tag in tags.items()}


class _SortFn(beam.DoFn):
    def __init__(self, job: Job, tags: dict[str, str]) -> None:
        self._job, self._tags = job, tags

    def process(self, group: tuple[str, Iterable[Any]]) -> Iterator[Any]:
        job, (split, outcomes) = self._job, group
        ledger, references = settle(job, split, outcomes)
        yield ledger.save(job)
        if len(ledger.rejected_rows()) > job.plan.max_rejects:
            references = []  # publishing will refuse, so writing shards would be wasted
        order = save_order(job, split, references)
        numbers = range(len(order.shards())) if job.is_repeatable(split) else order.in_turn()
        for number in numbers:
            yield TaggedOutput(self._tags[split], (order.name, number))
