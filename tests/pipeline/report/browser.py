"""Headless Chromium, driven over its DevTools pipe, with no network."""

import contextlib
import itertools
import json
import os
import shutil
import subprocess

import pytest

_NAMES = ("chromium", "chromium-browser", "google-chrome")
_FLAGS = [
    "--headless",
    "--remote-debugging-pipe",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND",
]


@contextlib.contextmanager
def chromium(profile):
    program = next(filter(None, map(shutil.which, _NAMES)), None)
    if program is None:
        pytest.skip("install Chromium, and put it on PATH")
    as_root = ["--no-sandbox"] if os.geteuid() == 0 else []  # it would not start otherwise
    # Chromium takes commands on descriptor 3 and answers on 4.
    command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh", program]
    command += [*_FLAGS, *as_root, f"--user-data-dir={profile}"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        yield Browser(process)  # it quits when its pipe is closed


class Browser:
    def __init__(self, process):
        self._process = process
        self._numbers = itertools.count()
        self._unread = b""
        self._session = {}
        self.events = []
        target = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", **target, flatten=True)
        for domain in ("Page", "Network", "Log"):
            self.call(f"{domain}.enable")

    def open(self, path):
        self.events.clear()
        self.call("Page.navigate", url=path.as_uri())
        while not self.seen("Page.loadEventFired"):
            self._receive()

    def evaluate(self, expression):
        options = {"returnByValue": True, "awaitPromise": True, "userGesture": True}
        answer = self.call("Runtime.evaluate", expression=expression, **options)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def each(self, selector, expression="e.innerText"):
        """The expression's value for each element `e` that matches."""
        elements = f"[...document.querySelectorAll({json.dumps(selector)})]"
        return self.evaluate(f"Promise.all({elements}.map(e => {expression}))")

    def rows(self, selector):
        return self.each(f"{selector} tbody tr", "[...e.cells].map(cell => cell.innerText)")

    def seen(self, method):
        return [event["params"] for event in self.events if event["method"] == method]

    def call(self, method, **params):
        request = {"id": next(self._numbers), "method": method, "params": params, **self._session}
        self._process.stdin.write(json.dumps(request).encode() + b"\0")
        self._process.stdin.flush()
        while (message := self._receive()).get("id") != request["id"]:
            pass
        assert "result" in message, message
        return message["result"]

    def _receive(self):
        while b"\0" not in self._unread:
            piece = self._process.stdout.read1(2**20)
            assert piece, "Chromium has quit"
            self._unread += piece
        line, _, self._unread = self._unread.partition(b"\0")
        message = json.loads(line)
        if "method" in message:
            self.events.append(message)
        return message
