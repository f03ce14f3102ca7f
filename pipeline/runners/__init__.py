"""The runners, which run a job's graph: on this machine, on Flink or on Dataflow."""

import importlib

from soundshard.core.errors import UsageError, closest, quoted
from soundshard.pipeline.runners.base import Runner

_RUNNERS = {"local": "LocalRunner", "flink": "FlinkRunner", "dataflow": "DataflowRunner"}


def runner_name(name: str) -> str:
    """Our name for a runner, given ours or Beam's."""
    short = name.lower().removesuffix("runner").replace("direct", "local")
    if short not in _RUNNERS:
        raise UsageError(
            f"There is no runner {quoted(name)}; choose from {', '.join(_RUNNERS)}."
            + closest(short, _RUNNERS)
        )
    return short


def runner_class(name: str) -> type[Runner]:
    """Import only the runner that is asked for."""
    short = runner_name(name)
    found: type[Runner] = getattr(importlib.import_module(f"{__name__}.{short}"), _RUNNERS[short])
    return found
