"""Google Cloud Storage. An object's version is its generation."""

import os
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, partial
from posixpath import basename
from typing import Any, cast

import google.auth
import requests
import urllib3
from google.api_core.exceptions import GoogleAPICallError, RetryError
from google.auth.credentials import AnonymousCredentials
from google.auth.exceptions import DefaultCredentialsError, GoogleAuthError
from google.cloud.storage import Client  # type: ignore[import-untyped]
from google.cloud.storage.exceptions import (  # type: ignore[import-untyped]
    DataCorruption,
    InvalidResponse,
)

from mapreduce.errors import InfrastructureError, JobError
from mapreduce.storage.cloud.cloud_store import (
    FIRST_NAME,
    ChunkedUpload,
    CloudStore,
    Page,
    StoredObject,
)
from mapreduce.storage.object_store import CHUNK_BYTES, key_of
from mapreduce.storage.retrying import TIMEOUT, TransientError, failure
from mapreduce.storage.store import FileInfo, VersionError

PAGE_SIZE = 1000
_ONCE = {"retry": None, "timeout": TIMEOUT}
_KEY_FILE, _EMULATOR = "GOOGLE_APPLICATION_CREDENTIALS", "STORAGE_EMULATOR_HOST"
_RIGHTS = {
    "list": "storage.objects.list",
    "read": "storage.objects.get",
    "remove": "storage.objects.delete",
}
_WRITING_RIGHTS = "storage.objects.create and storage.objects.delete"
_NO_CREDENTIALS = f"There are no credentials: set {_KEY_FILE}, or use workload identity"
_DROPPED = (requests.RequestException, urllib3.exceptions.HTTPError, DataCorruption, RetryError)


@lru_cache(maxsize=1)
def _client(_process: int, key_file: str | None, emulator: str | None) -> tuple[Any, bool]:
    """The client, and whether it has credentials. With none, it can read public buckets."""
    # Or it asks about each bucket from a thread of its own, beside code that may fork.
    os.environ.setdefault("DISABLE_GCS_PYTHON_CLIENT_OTEL_BUCKET_METADATA", "true")
    credentials = None
    try:
        if not emulator:
            credentials = google.auth.default(scopes=Client.SCOPE)[0]
    except DefaultCredentialsError as error:
        if key_file:
            raise JobError(f"{_KEY_FILE} is wrong: {error.args[0]}") from None
    anonymous = AnonymousCredentials()  # type: ignore[no-untyped-call]
    return Client(project=None, credentials=credentials or anonymous), bool(credentials or emulator)


def client() -> tuple[Any, bool]:
    return _client(os.getpid(), os.environ.get(_KEY_FILE), os.environ.get(_EMULATOR))


class GcsStore(CloudStore):
    def __init__(self, bucket: str) -> None:
        super().__init__(f"gs://{bucket}")
        self._bucket = bucket

    def _blob(self, path: str, version: str = "") -> Any:
        try:
            bucket = client()[0].bucket(self._bucket)
        except ValueError as error:
            raise JobError(f"{self.name(path)}: {error}") from None
        return bucket.blob(key_of(path), generation=int(version) if version else None)

    def _new_blob(self, path: str, first_name: str) -> Any:
        blob = self._blob(path)
        blob.metadata = {FIRST_NAME: basename(first_name)}
        return blob

    def explain(self, error: Exception, verb: str, failed: str) -> Exception:
        if isinstance(error, GoogleAPICallError | InvalidResponse):
            status = getattr(error, "code", None) or error.response.status_code
            right = _RIGHTS.get(verb, _WRITING_RIGHTS)
            needed = f"The credentials need {right}" if client()[1] else _NO_CREDENTIALS
            details = getattr(error, "errors", None)
            reason = details[0].get("message", "") if details else error.response.reason
            return failure(status, f"{failed}: {reason} ({int(status)})", needed)
        if isinstance(error, GoogleAuthError):
            if not client()[1]:  # The library answers a 401 by renewing what it does not have.
                return failure(401, f"{failed}: Unauthorized (401)", _NO_CREDENTIALS)
            return InfrastructureError(f"{failed}: cannot get credentials: {error}")
        return TransientError(f"{failed}: {error}") if isinstance(error, _DROPPED) else error

    def page(self, prefix: str, shallow: bool, token: str | None) -> Page:
        options = {"delimiter": "/" if shallow else None, "page_size": PAGE_SIZE, **_ONCE}
        bucket = self._blob("any").bucket
        listing = bucket.list_blobs(prefix=prefix, page_token=token, **options)
        found = [FileInfo(b.name, b.size or 0, str(b.generation)) for b in next(listing.pages)]
        return found + [FileInfo(key, 0, "") for key in listing.prefixes], listing.next_page_token

    def describe(self, path: str) -> StoredObject | None:
        blob = self._blob(path)
        try:
            self.request("read", path, lambda: blob.reload(**_ONCE))
        except FileNotFoundError:
            return None
        first_name = (blob.metadata or {}).get(FIRST_NAME, "")
        return StoredObject(blob.size or 0, str(blob.generation), first_name)

    def download(
        self, path: str, version: str = "", span: range | None = None
    ) -> tuple[bytes, str]:
        def fetch() -> tuple[bytes, str]:
            blob = self._blob(path, version)
            edges = {"start": span[0], "end": span[-1], "checksum": None} if span else {}
            # Raw, or an object with `Content-Encoding: gzip` would not have its listed size.
            return blob.download_as_bytes(raw_download=True, **edges, **_ONCE), str(blob.generation)

        try:
            return self.request("read", path, fetch)
        except FileNotFoundError as error:
            raise (VersionError(error) if version else error) from None

    def put(self, path: str, data: bytes, replacing: str | None = None) -> None:
        options = {"if_generation_match": None if replacing is None else int(replacing or 0)}
        upload = partial(self._new_blob(path, path).upload_from_string, data, **options, **_ONCE)
        self.request("write", path, partial(upload, content_type="application/octet-stream"))

    def begin(self, path: str) -> ChunkedUpload:
        """The library sends a chunk again, since only it knows how much arrived."""
        blob = self._new_blob(path, path)
        return cast(ChunkedUpload, blob.open("wb", CHUNK_BYTES, ignore_flush=True))

    def copy(self, source: str, target: str, replacing: str, tick: Callable[[], None]) -> None:
        rewrite = partial(self._new_blob(target, source).rewrite, self._blob(source), **_ONCE)
        token = None
        while True:
            step = partial(rewrite, token, if_generation_match=int(replacing or 0))
            if not (token := self.request("copy to", target, step)[0]):
                return
            tick()

    def delete(self, path: str, version: str = "") -> bool:
        options = {"if_generation_match": int(version) if version else None, **_ONCE}
        with suppress(VersionError, FileNotFoundError):
            self.request("remove", path, partial(self._blob(path).delete, **options))
            return True
        return False
