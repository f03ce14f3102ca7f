"""Tell the user which file was being decoded when a process crashed."""

import contextlib
import os
from collections.abc import Iterator

from soundshard import storage
from soundshard.core.errors import SoundshardError, listed, one_line
from soundshard.pipeline.children import cause_of_death, start_python
from soundshard.pipeline.runners.local.pool import WorkerDiedError
from soundshard.transforms.work import status
from soundshard.transforms.work.job import Job

_REMEDY = (
    "Run the same command again: finished work is kept, and that file is tried in a process of its "
    "own, and rejected only if it crashes that too."
)
# This program imports nothing of ours, so that it starts in a few milliseconds.
_WATCHER = f"""
import sys

status_file, message = sys.argv[1:]
sys.stdin.read()  # returns when the parent has died
after_counts = open(status_file, "rb").read()[{status.COUNTS.size}:]
path = after_counts.split(bytes(1))[0].decode(errors="replace")
if path:
    print(message % repr(path)[1:-1], file=sys.stderr)
"""


@contextlib.contextmanager
def watching_this_process(job: Job) -> Iterator[None]:
    """If a decoder crashes this process, a small watcher process prints the file's name."""
    assert job.status_folder
    status.own(job)  # creates the file
    status_file = os.path.join(job.status_folder, status.name_for(os.getpid()))
    message = f"soundshard died while it was on %s.\n{_REMEDY}"
    with start_python("-IS", "-c", _WATCHER, status_file, message) as watcher:
        try:
            yield
        finally:
            watcher.kill()


def explain_death(job: Job, death: WorkerDiedError) -> SoundshardError:
    """The error for a dead worker. The next run can then find the file in the work folder."""
    assert job.status_folder
    workers = status.read_all(job.status_folder)
    if not job.status_folder.startswith(job.work):
        for name in workers:
            storage.copy(os.path.join(job.status_folder, name), job.path(status.FOLDER, name))

    dead = workers.get(status.name_for(death.pid))
    suspects = [dead] if dead else workers.values()  # all died if the fork server did
    paths = [one_line(worker.path) for worker in suspects if worker.path]
    died = f"A worker died ({cause_of_death(death.returncode)})"
    if not paths:
        return SoundshardError(f"{died} between files. Run again; finished work is kept.")
    place = f" {paths[0]}." if len(paths) == 1 else f" one of:\n{listed(paths)}"
    return SoundshardError(f"{died} while it was on{place}\n{_REMEDY}")
