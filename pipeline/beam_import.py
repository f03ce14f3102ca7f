"""Importing Beam is the largest fixed cost of a local run, and half of it is for connectors."""

import contextlib
import gc
import sys
from collections.abc import Iterator
from types import SimpleNamespace

from soundshard.transforms.support.quiet import quietly as quietly

# Beam imports these when they are installed, and carries on when they are not.
_OPTIONAL = (
    "apache_beam.io.gcp.bigquery",
    "apache_beam.io.hadoopfilesystem",
    "apitools",
    "boto3",
    "bson",
    "google.api_core",
    "google.auth",
    "google.cloud",
    "pandas",
    "pymongo",
)

_process_is_ours = False


def claim_process() -> None:
    """Promise that no code of a user's will want Beam's connectors in this process."""
    global _process_is_ours
    _process_is_ours = True


def process_is_ours() -> bool:
    return _process_is_ours


def import_beam() -> None:
    """Import Beam: in a process of ours, without connectors. Their libraries stay usable."""
    with quietly():  # which also waits for another thread that is importing it
        if "apache_beam" in sys.modules:
            return
        with _sparingly() if _process_is_ours else contextlib.nullcontext():
            import apache_beam.io.gcp.pubsub  # every sink would, with its client
            import apache_beam.runners.portability.fn_api_runner
            import apache_beam.runners.worker.sdk_worker_main  # noqa: F401


def spare_pandas() -> None:
    """Arrow imports pandas at its first array, which costs a third of a second and 40 MB.

    If that fails once, it tries again only when it is really asked for pandas.
    """
    if _process_is_ours and "pandas" not in sys.modules:
        import pyarrow

        def find_spec(name: str, *_: object) -> None:
            if name == "pandas":
                raise ModuleNotFoundError(name)

        sys.meta_path.insert(0, finder := SimpleNamespace(find_spec=find_spec))
        pyarrow.array([])
        sys.meta_path.remove(finder)


@contextlib.contextmanager
def _sparingly() -> Iterator[None]:
    hidden = [name for name in _OPTIONAL if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]  # None fails the import
    gc.disable()  # none of it is garbage
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
        for name in hidden:
            del sys.modules[name]
