"""Google Cloud Storage, through google-cloud-storage."""

import contextlib
import errno
import gzip
import os
import threading
import zlib
from collections.abc import Iterator
from typing import IO, Any

from soundshard.core.errors import MissingExtraError, printable

try:
    import google.auth
    import requests
    import urllib3
    from google.api_core.exceptions import GoogleAPICallError, RetryError
    from google.auth.credentials import AnonymousCredentials
    from google.auth.exceptions import GoogleAuthError, TransportError
    from google.auth.transport.requests import AuthorizedSession
    from google.cloud.storage import Client
    from google.cloud.storage.exceptions import DataCorruption
    from google.cloud.storage.retry import DEFAULT_RETRY

    from soundshard.storage import retries
except ImportError:
    raise MissingExtraError("A gs:// path", "gcp") from None

from soundshard.storage.base import Entry, StorageError
from soundshard.storage.ranges import Reply, reply_of
from soundshard.storage.remote import CONNECTIONS, Address, ObjectStore, Page
from soundshard.storage.retries import RefusalError, TransientError

CHUNK_BYTES = 2**25  # of a resumable upload, which the client makes of anything over 8 MiB
_SERVICE = "https://storage.googleapis.com"
_SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]
_SIGN_IN = (
    "Run `gcloud auth application-default login` or set GOOGLE_APPLICATION_CREDENTIALS; "
    "a public bucket can be read with --no_auth."
)
_NO_RETRY: dict[str, Any] = {
    "retry": None,
    "timeout": (retries.CONNECT_SECONDS, retries.SILENCE_SECONDS),
}
# The time allowed for connecting would also limit each wait while sending.
_UPLOAD: dict[str, Any] = {"checksum": "crc32c", "timeout": retries.SILENCE_SECONDS}

# The headers of this thread's last reply. The client does not pass on an object's size.
_latest = threading.local()


class GcsStore(ObjectStore):
    """The `Store` for gs:// paths."""

    access_remedy = f"The account needs the role Storage Object User on the bucket. {_SIGN_IN}"
    keys_per_delete = 1

    def _connect(self) -> Any:
        emulator = os.environ.get("STORAGE_EMULATOR_HOST", "").rstrip("/")
        if emulator and "://" not in emulator:
            emulator = f"http://{emulator}"
        endpoint = emulator or _SERVICE
        if emulator or self._flag("no_auth"):
            account, session = AnonymousCredentials(), requests.Session()
        else:
            account = google.auth.default(_SCOPES)[0]
            session = AuthorizedSession(account)
        session.mount(endpoint, requests.adapters.HTTPAdapter(pool_maxsize=CONNECTIONS))
        session.hooks["response"].append(lambda got, **_: setattr(_latest, "headers", got.headers))
        client = Client(None, account, session, client_options={"api_endpoint": endpoint})
        client._bucket_metadata_cache = None  # it asks about each bucket, only to label traces
        return client

    def _get(self, address: Address, first: int, last: int | None) -> Reply:
        """An object stored with Content-Encoding: gzip is inflated, so it is fetched whole."""
        try:
            reply, is_gzip = self._download(address, first, last)
        except GoogleAPICallError as error:  # a range may lie beyond the deflated bytes
            if error.code != 416 or self._metadata(address).content_encoding != "gzip":
                raise
            reply, is_gzip = self._download(address, 0, None)
        if not is_gzip:
            return reply
        if len(reply.data) < reply.object_size:
            reply, _ = self._download(address, 0, None)
        try:
            data = gzip.decompress(reply.data)
        except (OSError, EOFError, zlib.error):
            cause = "Its Content-Encoding is gzip, but it is not sound gzip data"
            raise OSError(errno.EBADMSG, cause, str(address)) from None
        return Reply(data, 0, len(data), reply.version)

    def _download(self, address: Address, first: int, last: int | None) -> tuple[Reply, bool]:
        """The bytes as they are stored, and whether their encoding is gzip."""
        span = {"start": first, "end": last} if first or last is not None else {}
        blob = self._blob(address)
        data = blob.download_as_bytes(
            raw_download=True, single_shot_download=True, **span, **_NO_RETRY
        )
        reply = reply_of(data, _latest.headers.get("Content-Range"), str(blob.generation))
        return reply, blob.content_encoding == "gzip"

    def _head(self, address: Address) -> Entry:
        return _entry(address, self._metadata(address))

    def _metadata(self, address: Address) -> Any:
        blob = self._blob(address)
        blob.reload(**_NO_RETRY)
        return blob

    def _list(self, prefix: Address, delimiter: str, token: str | None, limit: int) -> Page:
        listing = self._blob(prefix).bucket.list_blobs(
            prefix=prefix.key,
            delimiter=delimiter or None,
            page_token=token,
            page_size=limit,
            fields="items(name,size,generation),prefixes,nextPageToken",
            **_NO_RETRY,
        )
        page = next(listing.pages)
        folders = [str(prefix.sibling(key)) for key in page.prefixes]
        return Page(folders, [_entry(prefix, blob) for blob in page], listing.next_page_token)

    def _put(self, address: Address, file: IO[bytes], size: int) -> None:
        blob, seconds = self._blob(address), retries.patience()
        blob.chunk_size = CHUNK_BYTES
        # Only the client can repeat a single chunk.
        retry = DEFAULT_RETRY.with_timeout(seconds).with_delay(
            retries.FIRST_PAUSE_SECONDS, retries.LONGEST_PAUSE_SECONDS
        )
        retry = retry if seconds and size > CHUNK_BYTES else None
        try:
            blob.upload_from_file(file, rewind=True, size=size, retry=retry, **_UPLOAD)
        except RetryError as error:
            raise retries.outage(printable(f"write {address}"), error.cause) from None
        except GoogleAPICallError as error:
            if error.code in (404, 410) and error.response.request.method == "PUT":
                raise TransientError("the service has forgotten the upload") from None
            raise

    def _put_if(self, address: Address, data: bytes, expected: str | None) -> str:
        blob, generation = self._blob(address), int(expected or 0)
        blob.upload_from_string(data, if_generation_match=generation, retry=None, **_UPLOAD)
        return str(blob.generation)

    def _copy(self, source: Address, target: Address) -> None:
        original, duplicate, token = self._blob(source), self._blob(target), None
        # Several calls only across locations or storage classes.
        while token := duplicate.rewrite(original, token, **_NO_RETRY)[0]:
            pass

    def _delete(self, batch: list[Address]) -> None:
        self._blob(batch[0]).delete(**_NO_RETRY)

    def _blob(self, address: Address) -> Any:
        client = self._client
        try:
            return client.bucket(address.bucket).blob(address.key)
        except ValueError as error:
            raise RefusalError(404, str(error)) from None  # no bucket can have that name

    @contextlib.contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except GoogleAPICallError as error:
            raise retries.failure(int(error.code or 500), _service_message(error)) from None
        except (
            ConnectionError,
            DataCorruption,
            TransportError,
            requests.RequestException,
            urllib3.exceptions.HTTPError,
        ) as error:
            raise TransientError(_root_cause(error)) from None
        except GoogleAuthError as error:
            if error.retryable or isinstance(error.__cause__, TransportError):
                raise TransientError(_root_cause(error)) from None
            cause = str(error.args[0]).split(". ")[0].rstrip(".")
            raise StorageError(f"Cannot sign in to Google Cloud: {cause}. {_SIGN_IN}") from None


def _entry(near: Address, blob: Any) -> Entry:
    return Entry(str(near.sibling(blob.name)), blob.size, str(blob.generation))


def _service_message(error: Any) -> str:
    """The service's own words, which the client wraps in the request's URL."""
    try:
        return str(error.response.json()["error"]["message"])
    except (ValueError, KeyError, TypeError):
        return str(error.response.text or error.response.reason)


def _root_cause(error: BaseException) -> str:
    while cause := error.__cause__ or error.__context__:
        error = cause
    return str(error) or type(error).__name__
