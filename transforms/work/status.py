"""What each worker is doing, in a small mapped file.

Beam's local runner reports nothing until the job ends, and a worker that crashes reports nothing
at all. Writing to mapped memory costs almost nothing, and the file outlives the process.
"""

import contextlib
import enum
import mmap
import os
import socket
import struct
from collections.abc import Callable, Iterator
from typing import NamedTuple

from soundshard import storage
from soundshard.transforms.work.job import Job

FOLDER = "status"
COUNTS = struct.Struct("2q")  # then comes the path, ended by a NUL
_SIZE = 8192


class Phase(enum.IntEnum):
    """The parts of a run whose progress is counted."""

    DECODE = 0  # counts rows
    WRITE = 1  # counts records


class Status(NamedTuple):
    """What one status file says."""

    counts: tuple[int, ...]  # by Phase
    path: str  # the file being decoded, if any


class StatusFile:
    """The status file that this process writes."""

    def __init__(self, memory: mmap.mmap) -> None:
        self._memory = memory
        self._counts = memoryview(memory)[: COUNTS.size].cast("q")

    def count(self, phase: Phase) -> None:
        self._counts[phase] += 1

    def working_on(self, path: str) -> None:
        text = path.encode()[: _SIZE - COUNTS.size - 1] + b"\0"
        self._memory[COUNTS.size : COUNTS.size + len(text)] = text


def name_for(pid: int) -> str:
    return f"{socket.gethostname()}-{pid}"  # a cluster's hosts may share one disk


def own(job: Job | None) -> StatusFile:
    """This process's status file for the job. Without a folder, what is written to it is lost."""
    if job is None or job.status_folder is None:
        return StatusFile(mmap.mmap(-1, _SIZE))
    return job.files.call(_own, job.status_folder)


@storage.build_cache(maxsize=1)
def _own(folder: str) -> StatusFile:
    path = os.path.join(folder, name_for(os.getpid()))
    storage.write(path, bytes(_SIZE))
    with open(path, "r+b") as file:
        return StatusFile(mmap.mmap(file.fileno(), _SIZE))


@contextlib.contextmanager
def notes_on_retry(job: Job, batch: int) -> Iterator[Callable[[str], None]]:
    """Gives a function like `StatusFile.working_on`, for a cluster whose work folder is on a store.

    A write for each row costs too much there, so it is only made for a batch that failed before.
    Each row has an object of its own, as Cloud Storage allows one write a second to a name.
    """
    is_retry = not job.status_folder and not storage.swap(job.path("begun", str(batch)), b"", None)
    last_written: list[str] = []

    def working_on(path: str) -> None:
        if is_retry:
            storage.delete(last_written)
            last_written[:] = [job.path(FOLDER, os.urandom(8).hex())] if path else []
            for name in last_written:
                storage.write(name, (bytes(COUNTS.size) + path.encode()).ljust(_SIZE, b"\0"))

    yield working_on
    working_on("")


def read_all(folder: str) -> dict[str, Status]:
    """Each worker's status, by the name of its file."""
    found = {}
    for entry in storage.walk(folder):
        data = storage.read_if_present(entry.path)
        if data and len(data) == _SIZE:
            path = data[COUNTS.size :].partition(b"\0")[0].decode(errors="replace")
            found[os.path.basename(entry.path)] = Status(COUNTS.unpack_from(data), path)
    return found
