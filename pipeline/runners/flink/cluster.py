"""The Java processes: a private Flink cluster, and Beam's job server."""

import contextlib
import json
import math
import os
import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from soundshard.pipeline.runners.flink import jars
from soundshard.pipeline.runners.flink.loopback import write_loopback_jar
from soundshard.pipeline.runners.flink.processes import ProcessGroup, free_ports
from soundshard.pipeline.runners.flink.rest import Master, UnreachableError

JOB_MANAGER = "jobmanager"
TASK_MANAGERS = ("taskmanager-1", "taskmanager-2")
JOB_SERVER = "job-server"

_HOST = "127.0.0.1"
_MAIN_CLASSES = {
    JOB_MANAGER: "org.apache.flink.runtime.entrypoint.StandaloneSessionClusterEntrypoint",
    **dict.fromkeys(TASK_MANAGERS, "org.apache.flink.runtime.taskexecutor.TaskManagerRunner"),
    JOB_SERVER: "org.apache.beam.runners.flink.FlinkJobServerDriver",
}
_OPENED_PACKAGES = (
    *("java.io", "java.lang", "java.lang.reflect", "java.net", "java.nio", "java.text"),
    *("java.time", "java.util", "java.util.concurrent", "java.util.concurrent.atomic"),
    *("java.util.concurrent.locks", "sun.net.util", "sun.nio.ch"),
)
_JVM_OPTIONS = (
    "-Xmx1g",
    # Python does the work, so a JVM should start quickly and leave the cores alone.
    "-XX:TieredStopAtLevel=1",
    "-XX:+UseSerialGC",
    "-XX:-UsePerfData",
    *(f"--add-opens=java.base/{package}=ALL-UNNAMED" for package in _OPENED_PACKAGES),
)
_TLS = {
    "security.ssl.rest.enabled": "true",
    # Flink's own choice may be one old cipher, which ingresses refuse.
    "security.ssl.algorithms": ",".join(
        f"TLS_ECDHE_{key}_WITH_{cipher}"
        for key in ("RSA", "ECDSA")
        for cipher in ("AES_128_GCM_SHA256", "AES_256_GCM_SHA384")
    ),
}
_OPEN_TO_THE_NETWORK = (
    "Warning: this job server's Beam listens on every network interface, and runs any job that it "
    "is sent. Use it only on a network that you trust."
)
_LOGGING = """\
rootLogger.level = INFO
rootLogger.appenderRef.console.ref = console
appender.console.name = console
appender.console.type = Console
appender.console.layout.type = PatternLayout
appender.console.layout.pattern = %d %-5p %c{1} %m%n
"""


class Java:
    """Starts JVMs that have Flink and Beam on their class path."""

    def __init__(self, group: ProcessGroup, job_server_jar: Path | None = None) -> None:
        self.group = group
        self._executable = jars.java()
        self._beam = [job_server_jar] if job_server_jar else jars.beam_jars()
        self._jar_holds_flink = job_server_jar is not None
        loopback_jar = group.scratch / "loopback.jar"
        if write_loopback_jar(self._beam, loopback_jar):
            self._beam.insert(0, loopback_jar)
        else:
            print(_OPEN_TO_THE_NETWORK, file=sys.stderr)
        self._logging = group.scratch / "log4j2.properties"
        self._logging.write_text(_LOGGING)

    def start(self, name: str, arguments: Sequence[str]) -> None:
        temporary = self.group.scratch / name
        temporary.mkdir()
        command = [
            *(self._executable, *_JVM_OPTIONS),
            f"-Djava.io.tmpdir={temporary}",
            f"-Dlog4j.configurationFile={self._logging.as_uri()}",
            *self._class_path(name),
            *(_MAIN_CLASSES[name], *arguments),
        ]
        self.group.start(name, command)

    def _class_path(self, name: str) -> list[str]:
        beam = os.pathsep.join(map(str, self._beam))
        if name == JOB_SERVER and self._jar_holds_flink:
            return ["-cp", beam]
        flink = os.pathsep.join(map(str, jars.flink_jars()))
        if name == JOB_SERVER:
            # It uploads its class path with every job, and the cluster has Flink already.
            return [f"-Xbootclasspath/a:{flink}", "-cp", beam]
        return ["-cp", os.pathsep.join([flink, beam])]


def start_cluster(java: Java, workers: int) -> Master:
    """Start a JobManager and two TaskManagers, without waiting for them."""
    rest_port, rpc_port = free_ports(2)
    settings = _settings(rest_port, rpc_port, slots=math.ceil(workers / len(TASK_MANAGERS)))
    folder = _write_config(java.group.scratch / "conf", settings)
    for name in (JOB_MANAGER, *TASK_MANAGERS):
        java.start(name, ["--configDir", folder])
    return Master(f"{_HOST}:{rest_port}")


def wait_for_cluster(group: ProcessGroup, master: Master) -> None:
    def all_task_managers_are_up() -> bool:
        with contextlib.suppress(UnreachableError):
            return len(master.slots()) == len(TASK_MANAGERS)
        return False

    group.wait_for(all_task_managers_are_up, JOB_MANAGER, *TASK_MANAGERS)


def start_job_server(java: Java, master: Master, artifacts: str | None) -> None:
    """Start Beam's job server, without waiting for it."""
    arguments = [
        *("--flink-master", master.address, "--job-host", _HOST),
        *("--job-port", "0", "--artifact-port", "0", "--expansion-port", "0"),
        *("--artifacts-dir", artifacts or str(java.group.scratch / "artifacts")),
    ]
    # Beam takes only a host and a port. The rest of a URL is in Flink's own settings.
    if (master.is_https or master.path) and not os.environ.get("FLINK_CONF_DIR"):
        settings = {"rest.path": json.dumps(master.path), **(_TLS if master.is_https else {})}
        arguments += ["--flink-conf-dir", _write_config(java.group.scratch / "client", settings)]
    java.start(JOB_SERVER, arguments)


def wait_for_job_server(group: ProcessGroup) -> str:
    """Wait until the job server listens, and return its address."""
    log = group.logs / f"{JOB_SERVER}.log"
    started = re.compile(rb"JobService started on \S+:(\d+)\s")
    port = group.wait_for(lambda: started.search(log.read_bytes()), JOB_SERVER)[1]
    return f"{_HOST}:{port.decode()}"


def _write_config(folder: Path, settings: Mapping[str, object]) -> str:
    folder.mkdir()
    (folder / "config.yaml").write_text("".join(f"{k}: {v}\n" for k, v in settings.items()))
    return str(folder)


def _settings(rest_port: int, rpc_port: int, slots: int) -> dict[str, object]:
    addresses = (
        *("jobmanager.rpc.address", "jobmanager.bind-host", "rest.address", "rest.bind-address"),
        *("taskmanager.host", "taskmanager.bind-host"),
    )
    return {
        **dict.fromkeys(addresses, _HOST),
        "rest.port": rest_port,
        "jobmanager.rpc.port": rpc_port,
        "web.submit.enable": "false",
        "web.refresh-interval": 250,  # also how stale an answer about a job may be
        "taskmanager.numberOfTaskSlots": slots,
        "taskmanager.load-balance.mode": "SLOTS",
        "taskmanager.cpu.cores": slots,
        # Beam keeps Python workers from one stage to the next only if Flink's own loader loads it.
        "classloader.resolve-order": "parent-first",
        "restart-strategy.type": "fixed-delay",
        "restart-strategy.fixed-delay.attempts": 10,
        "restart-strategy.fixed-delay.delay": "3s",
        "cluster.registration.error-delay": 250,  # TaskManagers may be up before the JobManager
        # A dead TaskManager is noticed after two refused heartbeats.
        "heartbeat.interval": 1000,
        "heartbeat.timeout": 120_000,
        "pekko.ask.timeout": "60s",
        # Many small tasks share a slot, and by default each would reserve 16 MB for its output.
        "taskmanager.network.sort-shuffle.min-buffers": 16,
        # Flink's scripts would work these out. The two heaps add up to -Xmx.
        "taskmanager.memory.framework.heap.size": "128m",
        "taskmanager.memory.task.heap.size": "896m",
        "taskmanager.memory.framework.off-heap.size": "128m",
        "taskmanager.memory.task.off-heap.size": "0m",
        "taskmanager.memory.managed.size": f"{512 * slots}m",
        "taskmanager.memory.network.min": f"{64 + 64 * slots}m",
        "taskmanager.memory.network.max": f"{64 + 64 * slots}m",
        "taskmanager.memory.jvm-metaspace.size": "256m",
        "taskmanager.memory.jvm-overhead.min": "256m",
        "taskmanager.memory.jvm-overhead.max": "256m",
    }
