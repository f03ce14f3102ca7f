"""Ways in which real services differ from the emulators, played by the proxy."""

import gzip
import random

import pytest

from soundshard import storage
from soundshard.pipeline import build, plan, verify
from soundshard.storage import StorageError, gcs
from tests.storage.corpus import add_clips, published_audio
from tests.storage.emulators import forget_clients
from tests.storage.proxy import backblaze, ceph, old_minio, requester_pays
from tests.support import leftovers

TEXT = random.Random(0).randbytes(300_000).hex().encode()


def store_as_gzip(url, stored):
    from google.cloud.storage import Blob, Client

    blob = Blob.from_uri(url, Client())
    blob.bucket.client._bucket_metadata_cache = None
    blob.content_encoding, blob.cache_control = "gzip", "no-transform"
    blob.upload_from_string(stored)


class TestObjectsStoredAsGzip:
    @pytest.mark.parametrize("text", [TEXT, b"ab" * 300_000], ids=["long", "short"])
    def test_every_read_gives_the_inflated_bytes(self, gcs_bucket, text):
        path = gcs_bucket / "file"
        store_as_gzip(path, gzip.compress(text))
        assert storage.read(path) == text
        for start in (0, 10, 500_000, 700_000):
            assert storage.read(path, start, 99) == text[start : start + 99]
        with storage.reader(path) as file:
            assert b"".join(iter(lambda: file.read(9000), b"")) == text

    def test_a_manifest_keeps_all_its_rows(self, gcs_bucket):
        (name,) = add_clips(gcs_bucket.url, [0])
        rows = "".join(f"{n},{name},{TEXT[n * 400 :][:400].decode()}\n" for n in range(600))
        store_as_gzip(gcs_bucket / "clips.csv", gzip.compress(f"id,path,note\n{rows}".encode()))
        assert (
            plan(gcs_bucket / "clips.csv", gcs_bucket / "out", quiet=True).splits["train"].rows
            == 600
        )

    def test_one_that_is_cut_short_is_an_error_of_that_file(self, gcs_bucket):
        store_as_gzip(gcs_bucket / "file", gzip.compress(TEXT)[:-500])
        with pytest.raises(OSError, match="not sound gzip"):
            storage.read(gcs_bucket / "file", 0, 10)


class TestLargeUploadsToCloudStorage:
    LARGE = TEXT * 16

    @pytest.fixture(autouse=True)
    def small_chunks(self, monkeypatch):
        monkeypatch.setattr(gcs, "CHUNK_BYTES", 2**22)

    @pytest.mark.parametrize("fault", [503, "reset"])
    def test_a_fault_costs_one_chunk(self, gcs_bucket, fault):
        gcs_bucket.proxy.fail_next(None, None, fault)
        storage.write(gcs_bucket / "file", self.LARGE)
        sent = sum(e.uploaded for e in gcs_bucket.proxy.log if e.method == "PUT")
        assert sent == len(self.LARGE) + 2**22
        assert storage.read(gcs_bucket / "file") == self.LARGE

    def test_an_upload_that_the_service_forgot_starts_again(self, gcs_bucket):
        gcs_bucket.proxy.fail_next(None, None, 410)
        storage.write(gcs_bucket / "file", self.LARGE)
        assert storage.read(gcs_bucket / "file") == self.LARGE

    def test_an_outage_ends_it_and_leaves_no_object(self, gcs_bucket, monkeypatch):
        monkeypatch.setenv("SOUNDSHARD_STORAGE_PATIENCE", "0.05")
        gcs_bucket.proxy.fail(lambda method, _: 503 if method == "PUT" else None)
        with pytest.raises(StorageError, match="still failing"):
            storage.write(gcs_bucket / "file", self.LARGE)
        assert storage.stat(gcs_bucket / "file") is None


@pytest.mark.parametrize("service", [ceph, backblaze, old_minio, requester_pays])
def test_other_services_take_a_build_and_are_left_unlocked(s3_bucket, service, monkeypatch):
    if service is requester_pays:
        monkeypatch.setenv("AWS_REQUEST_PAYER", "requester")
    s3_bucket.proxy.quirk = service
    clips = add_clips(s3_bucket / "corpus", range(2))
    stale = b'{"run":"r","command":"","host":"h","pid":1,"started":"","heartbeat":0}'
    storage.write(s3_bucket / "out/.soundshard/claim.json", stale)
    build(s3_bucket / "corpus", s3_bucket / "out", num_shards=1, quiet=True)
    assert verify(s3_bucket / "out").records == 2
    assert published_audio(s3_bucket / "out") == clips
    assert leftovers(s3_bucket / "out") == []


def test_nobody_pays_for_a_bucket_without_saying_so(s3_bucket):
    s3_bucket.proxy.quirk = requester_pays
    with pytest.raises(StorageError, match="needs AWS_REQUEST_PAYER=requester"):
        storage.read(s3_bucket / "file")


@pytest.mark.parametrize("way", ["variable", "flag"])
def test_a_public_bucket_needs_no_account(s3_bucket, monkeypatch, way):
    import boto3

    place = {"Bucket": s3_bucket.url.removeprefix("s3://"), "Key": "file"}
    boto3.session.Session().client("s3").put_object(**place, Body=b"x", ACL="public-read")
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    with pytest.raises(StorageError, match="AWS_NO_SIGN_REQUEST=yes"):
        storage.read(s3_bucket / "file")
    if way == "variable":
        monkeypatch.setenv("AWS_NO_SIGN_REQUEST", "yes")
        forget_clients()
    else:
        storage.use(storage.Storage({"no_auth": "True"}))
    assert storage.read(s3_bucket / "file") == b"x"


def test_no_auth_for_cloud_storage_leaves_an_s3_account_in_use(s3_bucket):
    storage.use(storage.Storage({"no_auth": "True"}))
    s3_bucket.proxy.quirk = lambda method, target, headers: (
        None if headers["Authorization"] else 403
    )
    storage.write(s3_bucket / "file", b"x")
    assert storage.read(s3_bucket / "file") == b"x"
