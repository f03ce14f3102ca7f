"""Passing faults are waited out, and lasting ones are never taken for a missing file."""

import json
import random
import socket
import sys
from urllib.parse import parse_qs

import boto3
import pytest

from soundshard import storage
from soundshard.core.errors import MissingExtraError, UsageError
from soundshard.storage import StorageError, gcs
from tests.storage.emulators import forget_clients
from tests.storage.proxy import FAULTS, LoopbackServer, QuietHandler

DATA = random.Random(0).randbytes(700_000)
CALLS = {
    "read": lambda root: storage.read(f"{root}/file"),
    "read if present": lambda root: storage.read_if_present(f"{root}/file"),
    "open": lambda root: storage.reader(f"{root}/file"),
    "write": lambda root: storage.write(f"{root}/file", b"x"),
    "stat": lambda root: storage.stat(f"{root}/file"),
    "children": storage.children,
    "walk": lambda root: list(storage.walk(root)),
    "delete": lambda root: storage.delete([f"{root}/file"]),
    "move": lambda root: storage.move(f"{root}/file", f"{root}/moved"),
    "swap": lambda root: storage.swap(f"{root}/file", b"x", None),
}


def assert_every_call_fails(root, message):
    for call in CALLS.values():
        with pytest.raises(StorageError, match=message):
            call(root)


@pytest.mark.parametrize("fault", FAULTS)
def test_every_request_may_fail_once(bucket, fault):
    seen = []

    def every_other(method, target):
        seen.append(target)
        return fault if len(seen) % 2 else None

    bucket.proxy.fail(every_other)
    storage.write(bucket / "a", DATA)
    storage.move(bucket / "a", bucket / "b")
    with storage.reader(bucket / "b") as file:
        assert b"".join(iter(lambda: file.read(10_000), b"")) == DATA
    assert list(storage.walk(bucket.url)) == [storage.stat(bucket / "b")]
    assert len(bucket.proxy.faults) == 8


@pytest.mark.parametrize("fault", ["lost reply", 503])
def test_a_repeated_swap_knows_its_own_write(bucket, fault):
    stamp = None
    for content in (b"created", b"replaced"):
        bucket.proxy.fail_next(fault)
        stamp = storage.swap(bucket / "lock", content, stamp)
        assert stamp == storage.stat(bucket / "lock").stamp
        assert storage.read(bucket / "lock") == content


def test_a_repeated_swap_does_not_claim_a_rivals_write(bucket):
    storage.write(bucket / "lock", b"them")
    bucket.proxy.fail_next("lost reply")
    assert storage.swap(bucket / "lock", b"mine", None) is None
    assert storage.read(bucket / "lock") == b"them"


def test_an_outage_is_a_fault_of_the_store(bucket, monkeypatch):
    monkeypatch.setenv("SOUNDSHARD_STORAGE_PATIENCE", "0.01")
    bucket.proxy.fail(lambda *_: 503)
    assert_every_call_fails(bucket.url, r"still failing after 0.01 s \(HTTP 503.*run again")


@pytest.mark.parametrize("variable", ["STORAGE_EMULATOR_HOST", "AWS_ENDPOINT_URL"])
def test_a_service_that_is_not_there_is_a_fault_of_the_store(s3_bucket, monkeypatch, variable):
    monkeypatch.setenv("SOUNDSHARD_STORAGE_PATIENCE", "0")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv(variable, f"http://127.0.0.1:{deaf.getsockname()[1]}")
        assert_every_call_fails("s3://bucket" if "AWS" in variable else "gs://bucket", "network")


def test_denied_access_is_not_retried_and_names_the_permission(bucket):
    bucket.proxy.fail(lambda *_: 403)
    assert_every_call_fails(bucket.url, "HTTP 403.*The account needs")
    assert len(bucket.proxy.log) == len(CALLS)


@pytest.mark.parametrize("suffix", ["-absent", " with spaces"])
def test_a_missing_bucket_is_not_a_missing_file(bucket, suffix):
    assert_every_call_fails(bucket.url + suffix, "The bucket .* does not exist")
    storage.write(bucket / "file", b"x")
    with pytest.raises(StorageError, match=f"{suffix} does not exist"):
        storage.copy(bucket / "file", f"{bucket.url}{suffix}/file")


def test_a_bucket_that_goes_away_is_not_a_missing_file(s3_bucket):
    assert storage.stat(s3_bucket / "file") is None
    boto3.session.Session().client("s3").delete_bucket(Bucket=s3_bucket.url.removeprefix("s3://"))
    with pytest.raises(StorageError, match="does not exist"):
        storage.read(s3_bucket / "file")


def test_a_patience_that_is_no_number_is_refused(gcs_bucket, monkeypatch):
    monkeypatch.setenv("SOUNDSHARD_STORAGE_PATIENCE", "long")
    with pytest.raises(UsageError, match="Give a number of seconds"):
        storage.stat(gcs_bucket / "file")


def test_beams_options_choose_the_s3_endpoint_and_account(s3_bucket, monkeypatch):
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.delenv(name)
    assert_every_call_fails(s3_bucket.url, "Unable to locate credentials. Set AWS_PROFILE")
    monkeypatch.setenv("AWS_ENDPOINT_URL", "not a URL")
    keys = {"s3_access_key_id": "testing", "s3_secret_access_key": "testing"}
    storage.use(storage.Storage({"s3_endpoint_url": s3_bucket.proxy.url, **keys}))
    storage.write(s3_bucket / "file", b"x")
    assert storage.read(s3_bucket / "file") == b"x"


@pytest.mark.parametrize("way", ["profile", "keys"])
def test_each_advised_way_to_sign_in_to_s3_works(s3_bucket, monkeypatch, tmp_path, way):
    keys = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")
    (tmp_path / "keys").write_text("[mine]\n" + "".join(f"{key} = testing\n" for key in keys))
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "keys"))
    for name in keys:
        monkeypatch.delenv(name)
    advised = {"AWS_PROFILE": "mine"} if way == "profile" else dict.fromkeys(keys, "testing")
    assert_every_call_fails(s3_bucket.url, ".*".join(advised))
    for name, value in advised.items():
        monkeypatch.setenv(name, value)
    forget_clients()
    storage.write(s3_bucket / "file", b"x")
    assert storage.read(s3_bucket / "file") == b"x"


@pytest.mark.parametrize(
    ("scheme", "library", "extra"), [("gs", "google.auth", "gcp"), ("s3", "boto3", "aws")]
)
def test_a_missing_library_names_its_extra(offline, monkeypatch, scheme, library, extra):
    monkeypatch.setitem(sys.modules, library, None)
    for module in ("gcs", "s3"):
        monkeypatch.delitem(sys.modules, f"{storage.__name__}.{module}", raising=False)
    with pytest.raises(MissingExtraError, match=rf"\[{extra}\]"):
        storage.read(f"{scheme}://bucket/file")


class TestGoogleAccounts:
    """The emulator in the service's place, so that the store signs in."""

    class Tokens(QuietHandler):
        def do_POST(self):  # noqa: N802
            valid = parse_qs(self.body().decode())["refresh_token"] == ["valid"]
            reply = {"access_token": "a", "expires_in": 3600} if valid else {"error": "revoked"}
            self.server.issued += valid
            self.answer(200 if valid else 400, json.dumps(reply).encode())

    @pytest.fixture
    def bucket(self, gcs_bucket, monkeypatch):
        monkeypatch.delenv("STORAGE_EMULATOR_HOST")
        monkeypatch.setattr(gcs, "_SERVICE", gcs_bucket.proxy.url)
        return gcs_bucket

    @pytest.fixture
    def sign_in(self, monkeypatch):
        from google.oauth2.credentials import Credentials

        def use(token):
            client = {"client_id": "id", "client_secret": "secret", "token_uri": server.url}
            account = Credentials(None, refresh_token=token, **client)
            monkeypatch.setattr("google.auth.default", lambda scopes: (account, None))
            forget_clients()
            return server

        with LoopbackServer(self.Tokens) as server:
            server.issued = 0
            yield use

    def test_missing_credentials_say_how_to_sign_in(self, bucket, monkeypatch, tmp_path):
        monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path / "absent.json"))
        assert_every_call_fails(bucket.url, "absent.json was not found.*gcloud auth")
        storage.use(storage.Storage({"no_auth": "True"}))
        assert storage.stat(bucket / "file") is None

    @pytest.mark.parametrize("way", ["gcloud auth", "GOOGLE_APPLICATION_CREDENTIALS"])
    def test_each_advised_way_to_sign_in_works(self, bucket, monkeypatch, tmp_path, way):
        with monkeypatch.context() as unsigned:
            unsigned.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path / "absent.json"))
            assert_every_call_fails(bucket.url, way)
        saved = tmp_path / "application_default_credentials.json"  # as gcloud leaves it
        account = {"client_id": "id", "client_secret": "secret", "refresh_token": "valid"}
        saved.write_text(json.dumps({"type": "authorized_user", **account}))
        setting = ("CLOUDSDK_CONFIG", tmp_path) if way == "gcloud auth" else (way, saved)
        monkeypatch.setenv(*map(str, setting))
        monkeypatch.setattr("google.auth._cloud_sdk.get_project_id", lambda: None)  # runs gcloud
        with LoopbackServer(self.Tokens) as tokens:
            tokens.issued = 0
            endpoint = "google.oauth2.credentials._GOOGLE_OAUTH2_TOKEN_ENDPOINT"
            monkeypatch.setattr(endpoint, tokens.url)
            storage.write(bucket / "file", b"x")
        assert (storage.read(bucket / "file"), tokens.issued) == (b"x", 1)

    def test_an_upload_is_sent_again_whole_when_its_token_has_expired(self, bucket, sign_in):
        tokens = sign_in("valid")
        bucket.proxy.fail_next(401)
        storage.write(bucket / "file", DATA)
        assert storage.read(bucket / "file") == DATA
        assert tokens.issued == 2

    def test_a_revoked_account_is_not_retried(self, bucket, sign_in):
        sign_in("old")
        assert_every_call_fails(bucket.url, "Cannot sign in to Google Cloud: revoked")
