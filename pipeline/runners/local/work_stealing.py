"""Work stealing: a worker that has finished its tasks takes over some of another's.

FnApiRunner gives each worker one equal share of a stage, so all would wait for the slowest.
"""

import itertools
import threading
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Generic, TypeVar

from apache_beam.runners.portability.fn_api_runner import execution, fn_runner
from apache_beam.utils.thread_pool_executor import shared_unbounded_instance

_MAX_TASKS = 2**16  # beyond this, a task holds several keys

_Task = TypeVar("_Task")


class TaskQueues(Generic[_Task]):
    """A queue for each worker. Tasks go to the queues in turn, and so run roughly in order."""

    def __init__(self, tasks: Sequence[_Task], workers: int) -> None:
        self._queues = [deque(tasks[worker::workers]) for worker in range(workers)]
        self._lock = threading.Lock()

    def bundles(self, worker: int) -> Iterator[list[_Task]]:
        """Each bundle is half of the worker's queue. So there are few, and the last are small."""
        while bundle := self._take(self._queues[worker]):
            yield bundle

    def _take(self, own: deque[_Task]) -> list[_Task]:
        with self._lock:
            if not own:
                longest = max(self._queues, key=len)
                for _ in range(_half(longest)):
                    own.appendleft(longest.pop())
            return [own.popleft() for _ in range(_half(own))]


def _half(tasks: Sequence[object]) -> int:
    return (len(tasks) + 1) // 2


class WorkStealingRunner(fn_runner.FnApiRunner):
    """FnApiRunner, with work stealing in every stage that follows a GroupByKey."""

    def _get_bundle_manager(self, stage: Any) -> Any:
        manager = super()._get_bundle_manager(stage)
        if not isinstance(manager, fn_runner.ParallelBundleManager):
            return manager
        return _WorkStealingBundleManager(
            stage, cache_token_generator=manager._cache_token_generator
        )


class _WorkStealingBundleManager(fn_runner.ParallelBundleManager):
    def process_bundle(self, inputs: Mapping[str, Any], *arguments: Any) -> Any:
        stage = self.bundle_context_manager
        (name, groups), *others = inputs.items()
        keys = len(groups._table) if isinstance(groups, execution.GroupingBuffer) else 0
        if others or keys <= stage.num_workers:
            return super().process_bundle(inputs, *arguments)
        queues = TaskQueues(groups.partition(min(keys, _MAX_TASKS)), stage.num_workers)

        def work(worker: int) -> list[Any]:
            manager = fn_runner.BundleManager(
                _StageOnOneWorker(stage, worker), cache_token_generator=self._cache_token_generator
            )
            return [
                manager.process_bundle({name: [data for (data,) in bundle]}, *arguments)
                for bundle in queues.bundles(worker)
            ]

        threads = shared_unbounded_instance()  # daemons: a dead worker cannot hold up our exit
        first, *_ = itertools.chain(*threads.map(work, range(stage.num_workers)))
        return first  # the results differ only in their metrics, which nothing reads


class _StageOnOneWorker:
    """A view of a stage with only one worker. Beam would otherwise choose the worker itself."""

    def __init__(self, stage: Any, worker: int) -> None:
        self._stage = stage
        self.worker_handlers = [stage.worker_handlers[worker]]

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stage, name)
