"""The lock on a folder that several hosts mount, where a flock stops at each host."""

import contextlib
import json
import os
import threading
import time
import types

import pytest

from soundshard import storage
from soundshard.pipeline import children
from soundshard.pipeline.publishing import claim
from tests.support import wait_until


def hold(out):
    return claim.hold(types.SimpleNamespace(run="mine", out=str(out)), "command")


def held(out):
    return json.loads((out / ".soundshard/claim.json").read_text())


@pytest.mark.parametrize(
    ("age", "same_kernel", "is_busy"),
    [(0, False, True), (claim.LEASE_SECONDS + 1, False, False), (0, True, False)],
    ids=["another host", "a host that died", "a container of this machine that died"],
)
def test_a_free_flock_says_nothing_about_other_hosts(out, age, same_kernel, is_busy):
    with hold(out):
        theirs = held(out) | {"run": "theirs", "host": "elsewhere", "heartbeat": time.time() - age}
    theirs |= {} if same_kernel else {"kernel": "another"}
    storage.write(str(out / ".soundshard/claim.json"), json.dumps(theirs).encode())
    refusal = pytest.raises(claim.BusyError, match=r"run theirs.*on elsewhere")
    with refusal if is_busy else contextlib.nullcontext(), hold(out):
        assert held(out)["run"] == "mine"


def test_a_local_run_shows_other_hosts_that_it_lives(out, monkeypatch):
    monkeypatch.setattr(claim, "HEARTBEAT_SECONDS", 0.01)
    before = set(threading.enumerate())
    with hold(out):
        first = held(out)["heartbeat"]
        wait_until(lambda: held(out)["heartbeat"] > first)
        (heart,) = set(threading.enumerate()) - before
        assert isinstance(heart, children.ForkSafeThread)
    assert not out.exists()


def test_of_two_hosts_that_create_the_lock_at_once_one_wins(tmp_path, monkeypatch):
    link = os.link

    def after_the_other_writer(source, target):
        (tmp_path / "lock").write_text("theirs")
        link(source, target)

    monkeypatch.setattr(os, "link", after_the_other_writer)
    assert storage.swap(str(tmp_path / "lock"), b"mine", None) is None
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"lock": "theirs"}


@pytest.mark.parametrize("system", [{}, {"https": "http://127.0.0.1:3128"}])
def test_workers_on_macos_never_have_to_ask_the_system_for_proxies(monkeypatch, system):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setattr("platform.system", lambda: "Darwin")
    monkeypatch.setattr("urllib.request.getproxies", lambda: system)
    environment = children.environment()
    assert environment.get("https_proxy") == system.get("https")
    assert environment["no_proxy"] == ("127.0.0.1,localhost" if system else "*")
