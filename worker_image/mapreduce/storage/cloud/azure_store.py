"""Azure Blob Storage, with or without a hierarchical namespace. A version is an ETag."""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, partial
from posixpath import basename
from typing import Any

from azure.core import MatchConditions
from azure.core.exceptions import AzureError, ClientAuthenticationError
from azure.storage.blob import BlobPrefix, ContainerClient

from mapreduce.errors import InfrastructureError, JobError
from mapreduce.storage.cloud.cloud_store import (
    FIRST_NAME,
    ChunkedUpload,
    CloudStore,
    Page,
    StoredObject,
)
from mapreduce.storage.object_store import ABSENT, CHUNK_BYTES, key_of
from mapreduce.storage.retrying import TIMEOUT, TransientError, failure
from mapreduce.storage.store import FileInfo, VersionError

PAGE_SIZE = 5000
_OPTIONS: dict[str, Any] = {
    "retry_total": 0,
    "connection_timeout": TIMEOUT[0],
    "read_timeout": TIMEOUT[1],
    "max_single_get_size": 4 * CHUNK_BYTES,
}
_READING = "The credentials need the role Storage Blob Data Reader, or a signature with r and l"
_WRITING = "The credentials need the role Storage Blob Data Contributor, or a signature with rwdl"
_CHANGED = ("BlobAlreadyExists", "DirectoryIsNotEmpty")


@lru_cache(maxsize=16)
def _client(_process: int, authority: str, settings: frozenset[tuple[str, str]]) -> Any:
    """A key or a signature goes only to the account that it is set for."""
    variables = {name.removeprefix("AZURE_STORAGE_"): value for name, value in settings}
    container, _, host = authority.partition("@")
    named = host.partition(".")[0]
    if text := variables.get("CONNECTION_STRING"):
        made = ContainerClient.from_connection_string(text, container, **_OPTIONS)
        if named in ("", made.account_name):
            return made
    usual = variables.get("ACCOUNT_NAME") or variables.get("ACCOUNT")
    if not (account := named or usual):
        raise ValueError("set AZURE_STORAGE_ACCOUNT_NAME or AZURE_STORAGE_CONNECTION_STRING")
    secrets = (variables.get(name) for name in ("ACCOUNT_KEY", "KEY", "SAS_TOKEN"))
    credential: Any = next(filter(None, secrets), None) if account == usual else None
    if credential is None:
        from azure.identity import DefaultAzureCredential

        credential = DefaultAzureCredential()
    host = host.replace(".dfs.", ".blob.") or f"{account}.blob.core.windows.net"
    return ContainerClient(f"https://{host}", container, credential, **_OPTIONS)


def _only_if(version: str | None) -> dict[str, Any]:
    if version == ABSENT:
        return {"match_condition": MatchConditions.IfMissing}
    if version is None:
        return {}
    return {"etag": f'"{version}"', "match_condition": MatchConditions.IfNotModified}


def _metadata(blob: Any, name: str) -> str:
    return next((text for key, text in (blob.metadata or {}).items() if key.lower() == name), "")


def _is_folder(blob: Any) -> bool:
    return _metadata(blob, "hdi_isfolder") == "true"


def _info(blob: Any) -> FileInfo:
    if isinstance(blob, BlobPrefix):
        return FileInfo(blob.name, 0, "")
    return FileInfo(blob.name + "/" * _is_folder(blob), blob.size, blob.etag.strip('"'))


class AzureStore(CloudStore):
    def __init__(self, scheme: str, authority: str) -> None:
        super().__init__(f"{scheme}://{authority}")
        self._authority = authority

    @property
    def container(self) -> Any:
        settings = frozenset(item for item in os.environ.items() if item[0].startswith("AZURE_"))
        try:
            return _client(os.getpid(), self._authority, settings)
        except ValueError as error:
            raise JobError(f"the settings for {self.prefix} are wrong: {error}") from None

    @property
    def identity(self) -> str:
        return f"az://{self.container.container_name}@{self.container.account_name}"

    def _blob(self, path: str) -> Any:
        return self.container.get_blob_client(key_of(path).rstrip("/"))

    def explain(self, error: Exception, verb: str, failed: str) -> Exception:
        if not isinstance(error, AzureError):
            return error
        status, reason = getattr(error, "status_code", None), error.message.partition("\n")[0]
        if isinstance(error, ClientAuthenticationError) and not hasattr(error, "error_code"):
            return InfrastructureError(f"{failed}: cannot get credentials: {error.message}")
        if not status or status < 300:
            return TransientError(f"{failed}: {reason}")
        code = getattr(error, "error_code", None) or status
        code = getattr(code, "value", code)
        needed = _READING if verb in ("read", "list") else _WRITING
        return failure(412 if code in _CHANGED else status, f"{failed}: {reason} ({code})", needed)

    def page(self, prefix: str, shallow: bool, token: str | None) -> Page:
        listing = self.container.walk_blobs if shallow else self.container.list_blobs
        pages = listing(prefix or None, ["metadata"], results_per_page=PAGE_SIZE).by_page(token)
        return list(map(_info, next(pages))), pages.continuation_token

    def _properties(self, path: str) -> Any:
        return self.request("read", path, self._blob(path).get_blob_properties)

    def describe(self, path: str) -> StoredObject | None:
        with suppress(FileNotFoundError):
            if not _is_folder(blob := self._properties(path)):
                first_name = _metadata(blob, FIRST_NAME)
                is_whole = blob.copy.status in (None, "success")
                return StoredObject(blob.size, blob.etag.strip('"'), first_name, is_whole)
        return None

    def download(
        self, path: str, version: str = "", span: range | None = None
    ) -> tuple[bytes, str]:
        def fetch() -> tuple[bytes, str]:
            edges = (span.start, len(span)) if span else ()
            conditions = _only_if(version or None)
            stream = self._blob(path).download_blob(*edges, decompress=False, **conditions)
            return stream.readall(), stream.properties.etag.strip('"')

        return self.request("read", path, fetch)

    def put(self, path: str, data: bytes, replacing: str | None = None) -> None:
        options = {"metadata": {FIRST_NAME: _first_name(path)}, **_only_if(replacing)}
        upload = partial(self._blob(path).upload_blob, data, overwrite=True, **options)
        self.request("write", path, upload)

    def begin(self, path: str) -> ChunkedUpload:
        return _BlobUpload(self, self._blob(path), path)

    def copy(self, source: str, target: str, replacing: str, tick: Callable[[], None]) -> None:
        start = partial(self._blob(target).start_copy_from_url, self._blob(source).url)
        options = {"metadata": {FIRST_NAME: _first_name(source)}, **_only_if(replacing)}
        status = self.request("copy to", target, partial(start, **options))["copy_status"]
        while status == "pending":
            time.sleep(1)
            tick()
            status = self._properties(target).copy.status

    def delete(self, path: str, version: str = "") -> bool:
        with suppress(VersionError, FileNotFoundError):
            options = _only_if(version or None)
            self.request("remove", path, partial(self._blob(path).delete_blob, **options))
            return True
        return False

    def remove_if_empty(self, folder: str) -> None:
        with suppress(FileNotFoundError):
            if key_of(folder) and _is_folder(self._properties(folder)) and not self.names(folder):
                self.delete(folder)


def _first_name(path: str) -> str:
    """Metadata travels as a header."""
    return basename(path).encode("unicode_escape").decode().strip()


class _BlobUpload:
    def __init__(self, store: AzureStore, blob: Any, path: str) -> None:
        self._store, self._blob, self._path = store, blob, path
        self._upload = os.urandom(8).hex()
        self._names: list[str] = []

    def write(self, data: bytes, /) -> None:
        self._names.append(name := f"{self._upload}{len(self._names):05d}")
        self._store.request("write", self._path, lambda: self._blob.stage_block(name, data))

    def close(self) -> None:
        commit = partial(self._blob.commit_block_list, self._names)
        metadata = {FIRST_NAME: _first_name(self._path)}
        self._store.request("write", self._path, partial(commit, metadata=metadata))

    def terminate(self) -> None:
        """Azure drops blocks that are not committed within a week."""
