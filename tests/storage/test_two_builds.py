"""Builds that share a process do not share their storage."""

import logging
import pickle
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from soundshard import storage
from soundshard.pipeline import build, verify
from soundshard.pipeline.publishing import claim
from tests.sources.archives.packing import files_of, pack
from tests.storage.corpus import add_clips, published_audio
from tests.storage.emulators import create_s3_bucket
from tests.storage.proxy import Proxy

LONG_ENOUGH = 120  # only so that a broken test ends


# moto keeps its buckets in module globals, so a second service needs a process of its own.
SECOND_SERVICE = """
from moto.server import create_backend_app
from werkzeug.serving import make_server

server = make_server("127.0.0.1", 0, create_backend_app("s3"))
print(server.server_port, flush=True)
server.serve_forever()
"""


@pytest.fixture(scope="module")
def second_service():
    command = [sys.executable, "-c", SECOND_SERVICE]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        try:
            with Proxy(int(process.stdout.readline())) as proxy:
                yield proxy
        finally:
            process.kill()


@pytest.fixture
def endpoints(s3_bucket, second_service, monkeypatch):
    """Two S3 services that both have the bucket. The environment names neither."""
    monkeypatch.setenv("AWS_ENDPOINT_URL", "not a URL")
    create_s3_bucket(second_service, s3_bucket.url.removeprefix("s3://"))
    return [s3_bucket.proxy, second_service]


def storage_at(proxy):
    return storage.Storage({"s3_endpoint_url": proxy.url})


@pytest.mark.parametrize("source", ["corpus", "corpus.tar.gz", "corpus.zip"])
def test_two_builds_in_two_threads_each_use_their_own_endpoint(
    s3_bucket, endpoints, tmp_path, monkeypatch, source
):
    monkeypatch.setattr(claim, "HEARTBEAT_SECONDS", 0.2)
    expected = []
    for number, proxy in enumerate(endpoints):
        folder = tmp_path / str(number)
        expected.append(add_clips(str(folder), range(2 * number, 2 * number + 4), 100 + number))
        with storage_at(proxy).entered():
            if source == "corpus":
                for name, data in files_of(folder).items():
                    storage.write(s3_bucket / f"corpus/{name}", data)
            else:
                archive = pack(tmp_path / source, files_of(folder))
                storage.write(s3_bucket / source, archive.read_bytes())

    # Neither build gets past these requests until the other has come as far.
    meetings = {part: threading.Barrier(2) for part in ("claim.json", "/spill/", "/written/")}
    for proxy in endpoints:
        proxy.fail(waiting_once_at(meetings))

    def build_and_read(proxy):
        flags = [f"--s3_endpoint_url={proxy.url}"]
        build(s3_bucket / source, s3_bucket / "out", num_shards=2, beam_flags=flags, quiet=True)
        return verify(s3_bucket / "out").records, published_audio(s3_bucket / "out")

    beam_level = logging.getLogger("apache_beam").level
    with ThreadPoolExecutor(2) as threads:
        results = list(threads.map(build_and_read, endpoints))

    assert results == [(4, clips) for clips in expected]
    assert not any(meeting.broken for meeting in meetings.values())
    assert logging.getLogger("apache_beam").level == beam_level
    assert storage.current().settings == {}


def waiting_once_at(meetings):
    to_come = dict(meetings)

    def wait(_, target):
        for part in list(to_come):
            if part in target and (meeting := to_come.pop(part, None)):
                meeting.wait(LONG_ENOUGH)

    return wait


def test_unpickling_a_storage_changes_nothing_else():
    before = storage.current()
    data = pickle.dumps(storage.Storage({"s3_endpoint_url": "http://127.0.0.1:1"}))

    first, second = pickle.loads(data), pickle.loads(data)

    assert first is second
    assert first.settings == {"s3_endpoint_url": "http://127.0.0.1:1"}
    assert storage.current() is before
