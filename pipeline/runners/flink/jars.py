"""Flink and Beam's runner for it, fetched once into the user's cache."""

import fcntl
import hashlib
import importlib.metadata
import importlib.util
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path, PurePosixPath

from soundshard.core.errors import SoundshardError, printable

FLINK_SERIES = "1.20"
_FLINK_RELEASE = "1.20.3"
_FLINK_SHA256 = "f07f07a46bb272c1e851379ed92105928367019db31240091a5367fc92800289"
_FLINK_JARS = ("flink-dist-", "log4j-")

_COPY_DEPENDENCIES = "org.apache.maven.plugins:maven-dependency-plugin:2.8:copy-dependencies"
_GOOGLE_CLOUD = "org.apache.beam:beam-sdks-java-extensions-google-cloud-platform-core"
# The job server names a few of Google Cloud's classes and calls none. These libraries behind them
# would be more than half of the download. All versions come from the release's own metadata.
_NEVER_LOADED = (
    *("com.google.api:*", "com.google.api.grpc:*", "com.google.cloud:*"),
    *("com.google.cloud.opentelemetry:*", "com.google.protobuf:*", "io.grpc:*", "io.opencensus:*"),
    *("io.opentelemetry.contrib:*", "org.apache.beam:*", "org.conscrypt:*"),
)
_INSIDE_FLINK = ("org.apache.flink:*", "org.slf4j:*", "com.esotericsoftware.kryo:*")
_OUTPUT_LINES_SHOWN = 8
# Shows that we made a download's folder. The cache may hold a user's files under any name.
_MARKER = ".made-by-soundshard"


def cache_folder() -> Path:
    if chosen := os.environ.get("SOUNDSHARD_CACHE"):
        return Path(chosen).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "soundshard"


def java() -> str:
    """The path of the `java` program."""
    home = os.environ.get("JAVA_HOME")
    found = shutil.which("java", path=os.path.join(home, "bin") if home else None)
    if not found:
        place = f"in JAVA_HOME ({home})" if home else "on PATH"
        raise SoundshardError(
            f"Flink needs Java, and there is no java {place}. Install Java 17: "
            "apt install openjdk-17-jre-headless, or brew install openjdk@17."
        )
    return found


def flink_jars() -> list[Path]:
    return _cached(f"flink-{_FLINK_RELEASE}", _fetch_flink)


def beam_jars() -> list[Path]:
    """The job server's class path, without Flink itself."""
    pom = _pom(importlib.metadata.version("apache-beam"))
    name = f"beam-runner-{hashlib.sha256(pom.encode()).hexdigest()[:12]}"
    return _cached(name, lambda scratch, target: _fetch_beam(pom, scratch, target))


def _cached(name: str, fetch: Callable[[Path, Path], None]) -> list[Path]:
    """The jars in one folder of the cache. It is fetched if need be, and never left half full."""
    folder = cache_folder() / name
    if not folder.is_dir():
        try:
            _fill(folder, fetch)
        except OSError as error:
            raise SoundshardError(
                f"Cannot fill {folder}: {error.strerror}. SOUNDSHARD_CACHE names another place."
            ) from error
    return sorted(folder.glob("*.jar"))


def _fill(folder: Path, fetch: Callable[[Path, Path], None]) -> None:
    folder.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{folder}.lock", "a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if folder.is_dir():
            return
        for marker in list(folder.parent.glob(f"{folder.name}.partial-*/{_MARKER}")):
            shutil.rmtree(marker.parent, ignore_errors=True)  # left by a fetch that was killed
        print(f"Fetching {folder}, once.", file=sys.stderr)
        with tempfile.TemporaryDirectory(prefix=f"{folder}.partial-") as scratch:
            Path(scratch, _MARKER).touch()
            target = Path(scratch, "jars")
            target.mkdir()
            fetch(Path(scratch), target)
            target.rename(folder)


def _fetch_flink(scratch: Path, target: Path) -> None:
    # pip runs the package's setup.py to read its metadata, but checks the hash first.
    wanted = scratch / "requirements.txt"
    wanted.write_text(f"apache-flink-libraries=={_FLINK_RELEASE} --hash=sha256:{_FLINK_SHA256}\n")
    _download("Flink", [*_pip(), "download", "--no-deps", "-r", wanted.name], scratch)
    with tarfile.open(next(scratch.glob("*.tar.gz")), "r|gz") as archive:
        for member in archive:
            path = PurePosixPath(member.name)
            wanted_jar = path.parent.name == "lib" and path.name.startswith(_FLINK_JARS)
            if wanted_jar and (content := archive.extractfile(member)):
                with open(target / path.name, "wb") as jar:
                    shutil.copyfileobj(content, jar)


def _pip() -> list[str]:
    if importlib.util.find_spec("pip"):
        return [sys.executable, "-m", "pip"]
    if found := shutil.which("pip3") or shutil.which("pip"):
        return [found]
    raise SoundshardError("Fetching Flink needs pip. Install it: python -m ensurepip.")


def _fetch_beam(pom: str, scratch: Path, target: Path) -> None:
    maven = shutil.which("mvn")
    if not maven:
        raise SoundshardError(
            "Fetching Beam's Flink runner needs Maven, and there is no mvn on PATH. Install it "
            "(apt install maven, or brew install maven) or pass --flink_job_server_jar."
        )
    (scratch / "pom.xml").write_text(pom)
    settings = ["-DincludeScope=runtime", f"-DoutputDirectory={target}"]
    command = [maven, "--batch-mode", "--quiet", "--strict-checksums", _COPY_DEPENDENCIES]
    _download("Beam's Flink runner", [*command, *settings], scratch)


def _pom(beam: str) -> str:
    runner = f"org.apache.beam:beam-runners-flink-{FLINK_SERIES}:{beam}"
    dependencies = [
        _dependency(runner, without=[*_INSIDE_FLINK, _GOOGLE_CLOUD]),
        _dependency(f"{_GOOGLE_CLOUD}:{beam}", without=[*_INSIDE_FLINK, *_NEVER_LOADED]),
    ]
    return (
        f"<project><modelVersion>4.0.0</modelVersion>{_coordinates('soundshard:job-server:0')}"
        f"<dependencies>{''.join(dependencies)}</dependencies></project>"
    )


def _dependency(name: str, without: Sequence[str]) -> str:
    exclusions = "".join(f"<exclusion>{_coordinates(other)}</exclusion>" for other in without)
    return f"<dependency>{_coordinates(name)}<exclusions>{exclusions}</exclusions></dependency>"


def _coordinates(name: str) -> str:
    parts = zip(("groupId", "artifactId", "version"), name.split(":"), strict=False)
    return "".join(f"<{tag}>{value}</{tag}>" for tag, value in parts)


def _download(what: str, command: Sequence[str], folder: Path) -> None:
    done = subprocess.run(
        command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, errors="replace"
    )
    if done.returncode:
        said = (done.stdout + done.stderr).strip().splitlines()
        errors = [line for line in said if "ERROR" in line] or said
        raise SoundshardError(
            f"Could not fetch {what}. Check the network and run the same command again.\n"
            + printable("\n".join(f"  {line}" for line in errors[:_OUTPUT_LINES_SHOWN]))
        )
