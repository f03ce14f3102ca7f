"""Run on this machine, on the batch engine of Beam's DirectRunner.

DirectRunner itself would first try to download another engine, so its engine is built directly.
"""

import contextlib
import os
from collections.abc import Callable, Iterator, Mapping

from soundshard.configs.errors import SoundshardError, UsageError, listed
from soundshard.pipeline import beam_import
from soundshard.pipeline.children import cause_of_death
from soundshard.pipeline.cores import usable_cores
from soundshard.pipeline.runners.base import Graph, Handle, Runner
from soundshard.pipeline.runners.local.pool import Pool, WorkerDiedError
from soundshard.transforms import storage
from soundshard.transforms.work.job import Job
from soundshard.transforms.work.status import read_boards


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
            from soundshard.pipeline.runners.local import engine

            try:
                if pool is None:
                    engine.run_in_process(graph, self.flags)
                else:
                    engine.run_on_pool(graph, self.flags, pool, self.workers or usable_cores())
            except WorkerDiedError as death:
                raise _obituary(job, death) from None
        return True


def _obituary(job: Job, death: WorkerDiedError) -> SoundshardError:
    assert job.status_folder
    boards = read_boards(job.status_folder)
    if not job.status_folder.startswith(job.work):  # leave them where the next run will look
        for pid in boards:
            storage.copy(os.path.join(job.status_folder, pid), job.path("status", pid))
    boards = {str(death.pid): boards[str(death.pid)]} if str(death.pid) in boards else boards
    paths = [board.path for board in boards.values() if board.path]
    died = f"A worker died ({cause_of_death(death.returncode)})"
    if not paths:
        return SoundshardError(f"{died} between files. Run again; finished work is kept.")
    place = f" {paths[0]}." if len(paths) == 1 else f" one of:\n{listed(paths)}"
    return SoundshardError(
        f"{died} while it was on{place}\nRun the same command again: finished work is kept, and "
        "that file is tried in a process of its own, and rejected only if it crashes that too."
    )
