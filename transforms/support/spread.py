"""Spread tasks over the workers."""

from collections.abc import Callable, Iterable
from typing import Any

from soundshard.transforms.support.quiet_beam import beam  # isort: skip

from apache_beam.pvalue import PCollection


class Spread(beam.PTransform):
    """Like `FlatMap`, for tasks given as bytes, but the tasks are spread over the workers.

    The local runner gives keys to its workers in turn. So grouping by the task itself spreads the
    work evenly, which the random keys of `Reshuffle` would not.
    """

    def __init__(self, do_task: Callable[[bytes], Iterable[Any]], output_type: Any = Any) -> None:
        super().__init__()
        self._do_task = do_task
        self._output_type = output_type

    def expand(self, tasks: PCollection) -> PCollection:
        do_task = self._do_task
        as_key = beam.Map(lambda task: (task, b"")).with_output_types(tuple[bytes, bytes])
        # There is no separate step for the keys, since each step adds to every build's fixed cost.
        do = beam.FlatMap(lambda group: do_task(group[0])).with_output_types(self._output_type)
        return tasks | "Key" >> as_key | beam.GroupByKey() | "Do" >> do
