import contextlib
import json
import os
import struct
import subprocess
import sys
import time
from pathlib import Path

import psutil

from soundshard.pipeline.runners.flink.processes import free_ports

PROJECT = Path(__file__).parents[4]
PATIENCE_SECONDS = 400  # only ever used up by a test that fails


def wait_until(probe):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (answer := probe()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.2)
    return answer


def is_running(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


class Submitter:
    """A Python process with a temporary folder of its own, and all that it is seen to start."""

    def __init__(self, folder, *arguments):
        self.temporary = folder / "tmp"
        self.temporary.mkdir(parents=True)
        self._output = folder / "output"
        environment = {
            "TMPDIR": str(self.temporary),
            "NO_GCE_CHECK": "true",
            "grpc_proxy": f"http://127.0.0.1:{free_ports(1)[0]}",  # dead, and not to be used
        }
        with open(self._output, "w") as output:
            self.process = psutil.Popen(
                [sys.executable, *map(str, arguments)],
                cwd=PROJECT,
                env={**os.environ, **environment},
                stdout=output,
                stderr=subprocess.STDOUT,
            )
        self.started = {}  # process → command line
        self.listening = {}  # address → process

    @property
    def output(self):
        return self._output.read_text()

    def has_ended(self):
        with contextlib.suppress(psutil.NoSuchProcess):
            for process in (self.process, *self.process.children(recursive=True)):
                self._observe(process)
        return self.process.poll() is not None

    def wait(self):
        wait_until(self.has_ended)
        return self.process.returncode

    def wait_for(self, probe):
        wait_until(lambda: self.has_ended() or probe())
        assert not self.has_ended(), self.output

    def count(self, word):
        return sum(word in command for command in self.started.values())

    def survivors(self):
        return [command for process, command in self.started.items() if is_running(process)]

    def _observe(self, process):
        with contextlib.suppress(psutil.Error):
            self.started[process] = " ".join(process.cmdline()) or self.started.get(process, "")
            for connection in process.net_connections():
                if connection.status == psutil.CONN_LISTEN:
                    self.listening[connection.laddr] = process


def build_command(source, out, *flags):
    return ["-m", "soundshard.pipeline.cli", "build", source, "-o", out, *flags]


def build_locally(source, out, *flags):
    command = [sys.executable, *map(str, build_command(source, out, *flags))]
    return subprocess.run(command, capture_output=True, text=True)


def described(out):
    return json.loads((out / "dataset.json").read_text())


def shards(out):
    return {path.name: path.read_bytes() for path in out.glob("*.tfrecord")}


def records(out):
    """Every record's bytes, sorted, read without the project's own reader."""
    found = []
    for data in shards(out).values():
        offset = 0
        while offset < len(data):
            (length,) = struct.unpack_from("<Q", data, offset)
            found.append(data[offset + 12 : offset + 12 + length])
            offset += length + 16
    return sorted(found)
