"""Run on this machine, on the batch engine of Beam's DirectRunner.

DirectRunner itself would first try to download another engine, so its engine is built directly.
"""

import contextlib
import os
from collections.abc import Callable, Iterator, Mapping

from soundshard import storage
from soundshard.core.cpus import usable_cores
from soundshard.core.errors import SoundshardError, UsageError, listed, one_line
from soundshard.pipeline import beam_import
from soundshard.pipeline.children import cause_of_death, start_python
from soundshard.pipeline.console import Console
from soundshard.pipeline.runners.base import Graph, Handle, Runner
from soundshard.pipeline.runners.local.pool import Pool, WorkerDiedError
from soundshard.transforms.work import status
from soundshard.transforms.work.job import Job

_REMEDY = (
    "Run the same command again: finished work is kept, and that file is tried in a process of its "
    "own, and rejected only if it crashes that too."
)
_WATCHER = f"""
import sys
sys.stdin.read()
if path := open(sys.argv[1], "rb").read()[{status.COUNTS.size}:].split(bytes(1))[0]:
    print(sys.argv[2] % repr(path.decode(errors="replace"))[1:-1], file=sys.stderr)
"""


class LocalRunner(Runner):
    _warm_pool: Pool | None = None

    def check(self, locations: Mapping[str, str]) -> None:
        if self.bucket:
            raise UsageError("--bucket applies only with --runner dataflow.")
        for flag in self.flags:
            if flag.startswith(("--direct_num_workers", "--direct_running_mode")):
                raise UsageError(f"Use --workers N in place of {flag}.")

    @contextlib.contextmanager
    def warming_up(self) -> Iterator[None]:
        # The pool imports Beam on a core that would be idle. A command is sure to have no step.
        if beam_import.process_is_ours() and usable_cores() > 1:
            self._warm_pool = Pool(has_user_step=False)
        with self._warm_pool or contextlib.nullcontext():
            yield

    def run(self, job: Job, graph: Graph, submitted: Callable[[Handle], None]) -> bool:
        pool = None
        if self.workers or not job.plan.is_small:
            pool = self._warm_pool or Pool(job.plan.has_user_step)
        elif self._warm_pool:
            self._warm_pool.stop()
        with pool or contextlib.nullcontext():
            beam_import.import_beam()
            from soundshard.pipeline.runners.local import plain

            if pool and (lack := plain.lacking_internal()):
                Console().say(
                    f"Note: this release of Beam has no {lack}, which soundshard's workers need. "
                    "Beam's own engine runs the job instead, on one core."
                )
                pool.stop()
                pool = None
            if pool is None:
                with _naming_a_crash(job):
                    plain.run(graph, self.flags)
                return True
            from soundshard.pipeline.runners.local import engine

            try:
                engine.run_on_pool(graph, self.flags, pool, self.workers or usable_cores())
            except WorkerDiedError as death:
                raise _explained(job, death) from None
        return True


@contextlib.contextmanager
def _naming_a_crash(job: Job) -> Iterator[None]:
    """If this very process dies in a decoder, only another can say on which file."""
    assert job.status_folder
    path = os.path.join(job.status_folder, status.name_for(os.getpid()))
    status.own(job)
    message = f"soundshard died while it was on %s.\n{_REMEDY}"
    with start_python("-IS", "-c", _WATCHER, path, message) as watcher:
        try:
            yield
        finally:
            watcher.kill()


def _explained(job: Job, death: WorkerDiedError) -> SoundshardError:
    assert job.status_folder
    workers = status.read_all(job.status_folder)
    if not job.status_folder.startswith(job.work):  # leave them where the next run will look
        for name in workers:
            storage.copy(os.path.join(job.status_folder, name), job.path(status.FOLDER, name))
    dead = workers.get(status.name_for(death.pid))
    paths = [one_line(one.path) for one in ([dead] if dead else workers.values()) if one.path]
    died = f"A worker died ({cause_of_death(death.returncode)})"
    if not paths:
        return SoundshardError(f"{died} between files. Run again; finished work is kept.")
    place = f" {paths[0]}." if len(paths) == 1 else f" one of:\n{listed(paths)}"
    return SoundshardError(f"{died} while it was on{place}\n{_REMEDY}")
