"""A lock on the output folder, so that only one run builds it at a time.

The lock is a small file, the claim, which names the run. On one machine, a `flock` on the folder
shows that the submitting process is alive. Object stores have no `flock`, and on NFS it may not
reach other hosts, so the claim also has a heartbeat. A cluster job can outlive its submitter, so
the claim also says how to ask the runner about that job.
"""

import contextlib
import datetime
import fcntl
import os
import socket
import threading
import time
from collections.abc import Iterator

import msgspec

from soundshard import storage
from soundshard.core.errors import SoundshardError, UsageError
from soundshard.dataset.model import STATE_FOLDER
from soundshard.pipeline.children import ForkSafeThread
from soundshard.pipeline.runners import runner_class
from soundshard.pipeline.runners.base import Handle
from soundshard.transforms.work.job import Job

HEARTBEAT_SECONDS = 20
LEASE_SECONDS = 120


class Claim(msgspec.Struct):
    """The content of claim.json: which run holds the output, and how to tell if it is alive."""

    run: str
    command: str  # a hash of the request, to recognise the same command when it is run again
    host: str
    pid: int
    started: str
    heartbeat: float | None  # None once the submitter has left
    job: Handle | None = None
    kernel: str = ""  # the boot id: containers with the same one see each other's flock

    def __str__(self) -> str:
        job = ", ".join(f"{key} {value}" for key, value in (self.job or {}).items())
        who = f"run {self.run}, started {self.started} by process {self.pid} on {self.host}"
        return f"{who} ({job})" if job else who


class BusyError(SoundshardError):
    """Another run holds the output. `orphan` is its claim, if only its cluster job is left."""

    def __init__(self, out: str, holder: Claim | None, orphan: bool = False) -> None:
        super().__init__(
            f"{out} is being built by {holder or 'another process'}. "
            f"Wait for it to end, or {'cancel its job' if orphan else 'stop it'}."
        )
        self.orphan = holder if orphan else None


class HeldClaim:
    """The claim that this process holds. It renews the claim, and releases it at the end."""

    def __init__(self, out: str, claim: Claim, stamp: str | None) -> None:
        self._out, self._claim, self._stamp = out, claim, stamp
        self._files = storage.current()  # other threads write the claim too
        self._lock = threading.Lock()
        self._is_left_to_job = False

    def leave_to_job(self) -> bool:
        """Keep the claim for a job that has yet to start. False if none was announced."""
        self._is_left_to_job = self._claim.job is not None
        return self._is_left_to_job

    def announce(self, job: Handle) -> None:
        """Record the cluster job in the claim, so that another run can ask about it."""
        self._claim.job = job
        self.write(time.time())

    def write(self, heartbeat: float | None) -> bool:
        """Write the claim. Return False if publishing has removed it, or another run has it."""
        with self._lock:
            self._claim.heartbeat = heartbeat
            data = msgspec.json.encode(self._claim)
            stamp = self._files.call(storage.swap, _path(self._out), data, self._stamp)
            self._stamp = stamp or self._stamp
            return stamp is not None

    def send_heartbeats(self, stop: threading.Event) -> None:
        while not stop.wait(HEARTBEAT_SECONDS):
            # A failed heartbeat does no harm if the next one succeeds.
            with contextlib.suppress(SoundshardError, FileNotFoundError):
                self.write(time.time())

    def release(self) -> None:
        """Remove the claim, unless a cluster job may still publish."""
        # If this fails the claim will lapse, and the run's own error matters more.
        with contextlib.suppress(SoundshardError):
            if self.write(None) and not (self._is_left_to_job or _is_job_alive(self._claim)):
                remove(self._out)
        remove_empty_folders(self._out)


@contextlib.contextmanager
def hold(job: Job, command: str) -> Iterator[HeldClaim]:
    """Hold the claim on the job's output. Raises BusyError if another run holds it."""
    with _flock(job.out) as is_locked:
        entry, earlier = storage.stat(_path(job.out)), _read(job.out)
        if (
            earlier
            and not (is_locked and _is_from_this_machine(earlier))
            and _is_submitter_alive(earlier)
        ):
            raise BusyError(job.out, earlier)
        if earlier and _is_job_alive(earlier):
            raise BusyError(job.out, earlier, orphan=True)

        started = datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
        host = socket.gethostname()
        claim = Claim(job.run, command, host, os.getpid(), started, None, kernel=_boot_id())
        held_claim = HeldClaim(job.out, claim, entry.stamp if entry else None)
        if not held_claim.write(time.time()):
            raise BusyError(job.out, _read(job.out))
        stop = threading.Event()
        thread = ForkSafeThread if storage.is_local(job.out) else threading.Thread
        heartbeats = thread(target=held_claim.send_heartbeats, args=(stop,), daemon=True)
        heartbeats.start()
        try:
            yield held_claim
        finally:
            stop.set()
            heartbeats.join()  # or a late beat could bring the claim back
            held_claim.release()


def is_held(job: Job) -> bool:
    claim = _read(job.out)
    return claim is not None and claim.run == job.run


def check(job: Job) -> None:
    """Raise an error if the job no longer holds the claim."""
    if not is_held(job):
        raise SoundshardError(
            f"Not published: this run no longer holds {job.out}"
            + (f"; {holder} does." if (holder := _read(job.out)) else ". Run again.")
        )


def remove(out: str) -> None:
    storage.delete([_path(out)])


def remove_empty_folders(out: str) -> None:
    if storage.is_local(out):
        for folder in (f"{STATE_FOLDER}/work", f"{STATE_FOLDER}/staged", STATE_FOLDER):
            with contextlib.suppress(OSError):  # it still holds work
                os.rmdir(os.path.join(out, folder))


def _path(out: str) -> str:
    return storage.join(out, STATE_FOLDER, "claim.json")


def _read(out: str) -> Claim | None:
    data = storage.read_if_present(_path(out))
    with contextlib.suppress(msgspec.DecodeError):
        return msgspec.json.decode(data or b"", type=Claim)
    return None


def _boot_id() -> str:
    with contextlib.suppress(OSError), open("/proc/sys/kernel/random/boot_id") as file:
        return file.read().strip()
    return ""


def _is_from_this_machine(claim: Claim) -> bool:
    if claim.host == socket.gethostname():
        return True
    return claim.kernel != "" and claim.kernel == _boot_id()


def _is_submitter_alive(claim: Claim) -> bool:
    if claim.heartbeat is None or time.time() - claim.heartbeat > LEASE_SECONDS:
        return False
    try:
        if claim.host == socket.gethostname():
            os.kill(claim.pid, 0)
    except ProcessLookupError:
        return False
    except PermissionError:  # another user's process
        pass
    return True


def _is_job_alive(claim: Claim) -> bool:
    return claim.job is not None and runner_class(claim.job["runner"]).is_alive(claim.job)


@contextlib.contextmanager
def _flock(out: str) -> Iterator[bool]:
    """Lock the folder. Yields False on an object store, or a network mount without locks."""
    if not storage.is_local(out):
        yield False
        return
    is_new = not os.path.exists(out)
    try:
        os.makedirs(out, exist_ok=True)
        descriptor = os.open(out, os.O_RDONLY)
    except OSError as error:
        cause = "it is a file" if isinstance(error, FileExistsError) else error.strerror
        raise UsageError(f"{out} cannot be the output folder: {cause}.") from None
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            is_locked = True
        except BlockingIOError:
            is_new = False
            raise BusyError(out, _read(out)) from None
        except OSError:
            is_locked = False
        yield is_locked
    finally:
        if is_new:
            with contextlib.suppress(OSError):
                os.rmdir(out)  # only if the run wrote nothing
        os.close(descriptor)
