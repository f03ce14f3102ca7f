"""Run a job in this process, on Beam's unchanged engine. Small jobs are quickest this way."""

import contextlib
import logging
import threading
from collections.abc import Iterator, Sequence

import apache_beam as beam
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from threadpoolctl import threadpool_limits

from soundshard.pipeline.beam_import import process_is_ours
from soundshard.pipeline.runners.base import Graph
from soundshard.pipeline.runners.cached_options import CachedOptions
from soundshard.pipeline.runners.local.shared_setting import SharedSetting


def run(graph: Graph, flags: Sequence[str]) -> None:
    pipeline = beam.Pipeline(FnApiRunner(), CachedOptions(list(flags)))
    graph(pipeline)
    with _one_thread(), quiet_beam():
        try:
            pipeline.run()
        except RuntimeError as error:
            if str(error).startswith("KeyboardInterrupt"):  # Beam wraps whatever a step raises
                raise KeyboardInterrupt from None
            raise


@SharedSetting
def _one_thread() -> contextlib.AbstractContextManager[object]:
    """Numerical libraries use one thread, as in a worker, so that they give the same results."""
    limits: contextlib.AbstractContextManager[object] = threadpool_limits(1)
    return limits


@SharedSetting
@contextlib.contextmanager
def quiet_beam() -> Iterator[None]:
    """Hide Beam's log, and the tracebacks of gRPC threads whose worker has gone.

    The run raises the error that matters, so the user sees it once.
    """
    logger, hook = logging.getLogger("apache_beam"), threading.excepthook
    level = logger.level
    logger.setLevel(logging.CRITICAL + 1)

    def unless_from_grpc(failure: threading.ExceptHookArgs) -> None:
        if not failure.exc_type.__module__.startswith("grpc"):
            hook(failure)

    threading.excepthook = unless_from_grpc
    try:
        yield
    finally:
        if not process_is_ours():  # in the command, a thread may still fail while it exits
            logger.setLevel(level)
            threading.excepthook = hook
