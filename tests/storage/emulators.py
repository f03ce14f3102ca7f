"""Fixtures that give a test a bucket on an emulator, and nothing else to reach.

In a conftest.py, `from tests.storage.emulators import *`. Then ask for `bucket` (the test runs
once for each store), `gcs_bucket` or `s3_bucket`. Child processes inherit the environment.
"""

import contextlib
import contextvars
import functools
import http.client
import itertools
import json
import logging
import os
import threading
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path

import pytest

from soundshard import storage
from tests.storage.proxy import LoopbackServer, Proxy, QuietHandler

__all__ = ["bucket", "gcs_bucket", "gcs_service", "offline", "s3_bucket", "s3_service"]

_bucket_numbers = itertools.count()


@dataclass
class Bucket:
    url: str  # gs://name or s3://name
    proxy: Proxy  # every request goes through it

    def __truediv__(self, name):
        return f"{self.url}/{name}"

    def upload(self, folder, name):
        """Copy a local folder into the bucket, and return its URL there."""
        for file in sorted(Path(folder).rglob("*")):
            if file.is_file():
                storage.write(self / f"{name}/{file.relative_to(folder)}", file.read_bytes())
        return self / name

    def download(self, name, folder):
        """Copy a folder of the bucket to a local one, and return that."""
        for entry in storage.walk(self / name, hidden=True):
            storage.copy(entry.path, f"{folder}{entry.path.removeprefix(self / name)}")
        return Path(folder)


@pytest.fixture
def offline(monkeypatch, tmp_path_factory):
    """Hide all credentials, and fail the test if a client tries to leave this machine."""
    for name in list(os.environ):
        if name.upper().startswith(("AWS_", "GOOGLE_", "GCLOUD_", "GCE_", "CLOUDSDK_", "GRPC_PRO")):
            monkeypatch.delenv(name)
    with LoopbackServer(_DeadEnd) as dead_end:
        dead_end.asked = []
        proxies = dict.fromkeys(("http_proxy", "https_proxy", "all_proxy"), dead_end.url)
        proxies["no_proxy"] = "127.0.0.1,localhost,::1"
        environment = {
            **proxies,
            **{name.upper(): value for name, value in proxies.items()},
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "BOTO_CONFIG": os.devnull,
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_ENDPOINT_URL": dead_end.url,
            "CLOUDSDK_CONFIG": str(tmp_path_factory.mktemp("gcloud")),
            "NO_GCE_CHECK": "true",
            "GCE_METADATA_HOST": dead_end.url.removeprefix("http://"),
            "GCE_METADATA_IP": dead_end.url.removeprefix("http://"),
            "STORAGE_EMULATOR_HOST": dead_end.url,
            "SOUNDSHARD_STORAGE_PATIENCE": "20",
        }
        for name, value in environment.items():
            monkeypatch.setenv(name, value)
        forget_clients()
        yield
        forget_clients()
    assert dead_end.asked == []


@pytest.fixture(scope="session")
def gcs_service():
    from gcp_storage_emulator import server
    from gcp_storage_emulator.storage import Storage

    class Objects(Storage):
        def _write_config_to_file(self):
            """Nothing reads it back, and writing it takes time for every object held."""

        def _bucket_soft_delete_retention_seconds(self, bucket_name):
            return 0

    one_at_a_time = threading.Lock()

    class Handler(server.RequestHandler):
        def handle(self):
            with one_at_a_time:
                super().handle()

    logging.getLogger("gcp_storage_emulator").setLevel(logging.CRITICAL)
    with contextlib.ExitStack() as stack:
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        patch.setattr(server, "HANDLERS", _stricter(server.HANDLERS))
        handler = functools.partial(Handler, Objects(use_memory_fs=True))
        emulator = stack.enter_context(LoopbackServer(handler))
        yield stack.enter_context(Proxy(emulator.server_port))


@pytest.fixture(scope="session")
def s3_service():
    from moto.server import create_backend_app
    from werkzeug.serving import make_server

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    # One request at a time, because moto checks a condition and writes in separate steps.
    emulator = make_server("127.0.0.1", 0, create_backend_app("s3"))
    threading.Thread(target=emulator.serve_forever, args=(0.02,), daemon=True).start()
    with Proxy(emulator.server_port) as proxy:
        yield proxy
    emulator.shutdown()


@pytest.fixture
def gcs_bucket(offline, gcs_service, monkeypatch):
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", gcs_service.url)
    name = f"bucket-{next(_bucket_numbers)}"
    _prepare(gcs_service, "POST", "/storage/v1/b", json.dumps({"name": name}))
    return Bucket(f"gs://{name}", gcs_service)


@pytest.fixture
def s3_bucket(offline, s3_service, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", s3_service.url)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "testing")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "testing")
    monkeypatch.setenv("AWS_DEFAULT_REGION", "us-east-1")
    name = f"bucket-{next(_bucket_numbers)}"
    create_s3_bucket(s3_service, name)
    return Bucket(f"s3://{name}", s3_service)


@pytest.fixture(params=["gcs", "s3"])
def bucket(request):
    return request.getfixturevalue(f"{request.param}_bucket")


def create_s3_bucket(service, name):
    _prepare(service, "PUT", f"/{name}", "")


def forget_clients():
    """Clients read the environment once."""
    storage.use(storage.Storage())
    contextvars.Context().run(storage.current).reset()  # the one that a test's threads get


def _prepare(proxy, method, route, body):
    proxy.reset()
    connection = http.client.HTTPConnection("127.0.0.1", proxy.upstream_port)
    with contextlib.closing(connection):
        connection.request(method, route, body, {"Content-Type": "application/json"})
        assert connection.getresponse().status == 200


class _DeadEnd(QuietHandler):
    def refuse(self):
        self.server.asked.append(self.requestline)
        self.close_connection = True
        self.answer(403)

    do_CONNECT = do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = refuse  # noqa: N815


def _stricter(routes):
    """Add what Cloud Storage documents and its emulator leaves out."""
    from gcp_storage_emulator.handlers import objects

    def live(request, store, name):
        return store.objects.get(request.params["bucket_name"], {}).get(name, {})

    def insert(request, response, store):
        if expected := request.query.get("ifGenerationMatch"):
            meta = request.data.get("meta", request.data)
            if live(request, store, meta["name"]).get("generation", "0") != expected[0]:
                response.status = HTTPStatus.PRECONDITION_FAILED
                return
        objects.insert(request, response, store)

    def download(request, response, store):
        objects.download(request, response, store)
        if found := live(request, store, request.params["object_id"]):
            response["X-Goog-Generation"] = found["generation"]
        if found.get("contentEncoding") == "gzip":  # as with Cache-Control: no-transform
            response["Content-Encoding"] = "gzip"
        if response.status == HTTPStatus.PARTIAL_CONTENT and not response._content:
            response.status = HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE

    def ls(request, response, store):
        objects.ls(request, response, store)
        if response.status == HTTPStatus.OK:
            page = json.loads(response._content)
            start = int(request.query.get("pageToken", [0])[0])
            stop = start + int(request.query.get("maxResults", [1000])[0])
            if stop < len(page["items"]):
                page["nextPageToken"] = str(stop)
            page["items"] = page["items"][start:stop]
            page["prefixes"] = [] if start else page["prefixes"]
            response.json({key: value for key, value in page.items() if value})

    swaps = {objects.insert: insert, objects.download: download, objects.ls: ls}
    return [
        (pattern, {method: swaps.get(handler, handler) for method, handler in handlers.items()})
        for pattern, handlers in routes
    ]
