"""Time a whole process, start-up included, with all that it starts."""

import contextlib
import os
import subprocess
import tempfile
import threading
import time
from collections.abc import Sequence
from typing import NamedTuple

import psutil


class Measured(NamedTuple):
    seconds: float
    cpu_seconds: float
    first_mb: float  # the peak resident memory of the process itself
    others_mb: float  # and of the largest that it started
    all_busy: float  # the share of the time in which every core of the machine was busy
    stdout: str


def measure(command: Sequence[object], environment: dict[str, str] | None = None) -> Measured:
    os.sync()  # or this run would pay for writing out the last one's files
    peaks: dict[int, int] = {}
    busy: list[bool] = []
    done = threading.Event()
    with tempfile.TemporaryFile("w+") as stdout, tempfile.TemporaryFile("w+") as stderr:
        started = time.perf_counter()
        process = subprocess.Popen(
            list(map(str, command)),
            stdout=stdout,
            stderr=stderr,
            env=os.environ | (environment or {}),
        )
        threading.Thread(target=_watch, args=(process.pid, peaks, busy, done), daemon=True).start()
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        done.set()
        process.returncode = os.waitstatus_to_exitcode(status)
        stdout.seek(0)
        stderr.seek(0)
        if process.returncode:
            raise SystemExit(f"{process.args} failed:\n{stderr.read()}")
        first = peaks.pop(process.pid, 0)
        others = max(peaks.values(), default=0)
        cpu_seconds = usage.ru_utime + usage.ru_stime
        all_busy = sum(busy) / max(1, len(busy))
        return Measured(seconds, cpu_seconds, first / 1e6, others / 1e6, all_busy, stdout.read())


def _watch(pid: int, peaks: dict[int, int], busy: list[bool], done: threading.Event) -> None:
    psutil.cpu_percent(percpu=True)  # each call measures from the one before
    processes: list[psutil.Process] = []
    while not done.wait(0.2):
        busy.append(min(psutil.cpu_percent(percpu=True)) > 80)
        with contextlib.suppress(psutil.Error, OSError):
            if len(busy) % 5 == 1:  # looking for them takes 14 ms from what is being measured
                processes = [root := psutil.Process(pid), *root.children(recursive=True)]
            for process in processes:
                peaks[process.pid] = max(peaks.get(process.pid, 0), _resident(process))


def _resident(process: psutil.Process) -> int:
    """Linux keeps the true peak. Elsewhere a sample has to do."""
    with contextlib.suppress(FileNotFoundError), open(f"/proc/{process.pid}/status") as status:
        for line in status:
            if line.startswith("VmHWM"):
                return int(line.split()[1]) * 1024
    return process.memory_info().rss
