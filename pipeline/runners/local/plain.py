"""Run on Beam's local engine as it is, in this process: for small jobs, and when ours cannot."""

import contextlib
import logging
import pkgutil
import threading
from collections.abc import Iterator, Sequence

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from threadpoolctl import threadpool_limits

from soundshard.pipeline.beam_import import process_is_ours
from soundshard.pipeline.runners.base import Graph
from soundshard.pipeline.runners.local.shared_setting import SharedSetting

# What `engine`, `sharing` and `forking` reach for below `apache_beam.runners`, with the names
# that its code must use.
_ENGINE = "portability.fn_api_runner"
_INTERNALS = {
    f"{_ENGINE}.fn_runner:FnApiRunner._get_bundle_manager": (),
    f"{_ENGINE}.fn_runner:ParallelBundleManager.process_bundle": ("inputs", "partition"),
    f"{_ENGINE}.fn_runner:BundleManager.__init__": (
        "_cache_token_generator",
        "bundle_context_manager",
    ),
    f"{_ENGINE}.fn_runner:BundleManager.process_bundle": ("worker_handlers",),
    f"{_ENGINE}.execution:GroupingBuffer.partition": ("_table",),
    f"{_ENGINE}.worker_handlers:GrpcServer.__init__": (
        "grpc",
        "add_insecure_port",
        "provision_info",
    ),
    f"{_ENGINE}.worker_handlers:GrpcWorkerHandler.__init__": ("control_conn", "control_address"),
    f"{_ENGINE}.worker_handlers:GrpcWorkerHandler.host_from_worker": (),
    f"{_ENGINE}.worker_handlers:WorkerHandler.register_environment": (),
    "worker.sdk_worker_main:create_harness": ("environment",),
    "worker.statesampler:StateSampler.__init__": ("sampling_period_ms",),
}


def lacking_internal() -> str | None:
    for name, uses in _INTERNALS.items():
        try:
            code = pkgutil.resolve_name(f"apache_beam.runners.{name}").__code__
        except (ImportError, AttributeError):
            return name.partition(":")[2]
        for missing in set(uses).difference(code.co_names, code.co_varnames, code.co_cellvars):
            return f"{missing} in {name.partition(':')[2]}"
    return None


def run(graph: Graph, flags: Sequence[str]) -> None:
    pipeline = beam.Pipeline(FnApiRunner(), PipelineOptions(list(flags)))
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
    limits: contextlib.AbstractContextManager[object] = threadpool_limits(1)
    return limits


@SharedSetting
@contextlib.contextmanager
def quiet_beam() -> Iterator[None]:
    """Beam logs each error with its traceback, and its threads die loudly with their workers."""
    logger, hook = logging.getLogger("apache_beam"), threading.excepthook
    level = logger.level
    logger.setLevel(logging.CRITICAL + 1)
    threading.excepthook = lambda args: (
        None if args.exc_type.__module__.startswith("grpc") else hook(args)
    )
    try:
        yield
    finally:
        if not process_is_ours():  # in ours, a thread may yet die while the command ends
            logger.setLevel(level)
            threading.excepthook = hook
