"""Spread tasks over the workers."""

from soundshard.transforms.support.quiet_beam import beam  # isort: skip

from apache_beam.pvalue import PCollection


class Spread(beam.PTransform):
    """Tasks, as bytes → the same tasks, each once, spread over the workers.

    The local runner gives keys to its workers in turn. So grouping by the task itself spreads the
    work evenly, which the random keys of `Reshuffle` would not.
    """

    def expand(self, tasks: PCollection) -> PCollection:
        as_key = beam.Map(lambda task: (task, b"")).with_output_types(tuple[bytes, bytes])
        return tasks | "Key" >> as_key | beam.GroupByKey() | beam.Keys()
