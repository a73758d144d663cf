"""S3, and stores that speak its protocol. A folder is only a prefix of keys."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from posixpath import dirname
from typing import TYPE_CHECKING, Any

from botocore import exceptions

from mapreduce.errors import InfrastructureError, JobError
from mapreduce.protocol.plan import InputFile
from mapreduce.storage.s3.s3_client import (
    PARALLEL_REQUESTS,
    DeniedError,
    client,
    explaining_errors,
    md5,
)
from mapreduce.storage.s3.s3_upload import NewObject, Upload
from mapreduce.storage.store import Entry, Item, OpenFile, Result, Store, VersionError, Wanted

if TYPE_CHECKING:
    from mapreduce.storage.commit.committer import Committer

_BODY_TRIES = 3
_BROKEN_BODY = (
    exceptions.ResponseStreamingError,
    exceptions.IncompleteReadError,
    exceptions.ReadTimeoutError,
)


def _key(path: str) -> str:
    return path.removeprefix("/")


def _prefix(folder: str) -> str:
    return _key(folder.removesuffix("/") + "/")


def _download(bucket: str, path: str, **conditions: Any) -> tuple[bytes, str]:
    """The bytes and the ETag. boto3 retries a request, but not a body that breaks off."""
    tries = 0
    with explaining_errors("read", f"s3://{bucket}{path}"):
        while True:
            response = client().get_object(Bucket=bucket, Key=_key(path), **conditions)
            try:
                return response["Body"].read(), response["ETag"]
            except _BROKEN_BODY:
                if (tries := tries + 1) == _BODY_TRIES:
                    raise


class _OpenObject(OpenFile):
    def __init__(self, bucket: str, planned: Entry) -> None:
        self._bucket, self._planned = bucket, planned

    def read(self, offset: int, length: int) -> bytes:
        path, size, etag = self._planned
        end = min(offset + length, size)
        if end <= offset:
            return b""
        conditions = {"IfMatch": etag} if etag else {}
        return _download(self._bucket, path, Range=f"bytes={offset}-{end - 1}", **conditions)[0]

    def state(self) -> tuple[int, str]:
        return self._planned.size, self._planned.version


class S3Store(Store):
    has_slow_requests = True

    def __init__(self, bucket: str) -> None:
        super().__init__(f"s3://{bucket}")
        self._bucket = bucket

    def each(self, action: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        client()
        with ThreadPoolExecutor(PARALLEL_REQUESTS) as pool:
            yield from pool.map(action, items)

    def committer(self, output: str, tick: Callable[[], None]) -> "Committer[Store]":
        from mapreduce.storage.commit.by_upload import UploadCommitter

        return UploadCommitter(self, output, tick)

    def require_conditional_writes(self, path: str, content: bytes) -> None:
        for header, value in (("If-None-Match", "*"), ("If-Match", f'"{"0" * 32}"')):
            with suppress(VersionError):
                self.put(path, content, **{header.replace("-", ""): value})
                raise JobError(
                    f"the store of {self.prefix} ignores {header} on a write, so two workers could "
                    "commit different files: upgrade the store, or choose another output.path"
                )

    def _pages(self, prefix: str, **options: Any) -> Iterator[Any]:
        with explaining_errors("list", self.name("/" + prefix)):
            paginator = client().get_paginator("list_objects_v2")
            yield from paginator.paginate(Bucket=self._bucket, Prefix=prefix, **options)

    def stat(self, path: str) -> Entry | None:
        if not _key(path) or path.endswith("/"):
            return None
        try:
            with explaining_errors("read", self.name(path)):
                found = client().head_object(Bucket=self._bucket, Key=_key(path))
        except FileNotFoundError:
            return None
        except DeniedError:
            # A policy for `folder/*` denies `folder` itself, which is not an object at all.
            first = []
            with suppress(DeniedError):
                first = next(self._pages(_key(path), MaxKeys=1)).get("Contents", [])
            if first and first[0]["Key"] == _key(path):
                raise
            return None
        if found.get("ContentType", "").endswith("directory"):
            return None
        return Entry(path, found["ContentLength"], found["ETag"])

    def walk(
        self, folder: str, wanted: Wanted, *, starting: str = "", follow_links: bool = True
    ) -> Iterator[Entry]:
        @cache
        def is_entered(below: str) -> bool:
            return not below.strip("/") or (is_entered(dirname(below)) and wanted(below, True))

        prefix = _prefix(folder)
        for page in self._pages(prefix + starting):
            for found in page.get("Contents", []):
                relative = found["Key"][len(prefix) :]
                # Consoles and Hadoop stand for a folder with an empty object.
                if found["Key"].endswith(("/", "_$folder$")):
                    continue
                if is_entered(dirname(relative)) and wanted(relative, False):
                    yield Entry(relative, found["Size"], found["ETag"])

    def open(self, path: str, planned: InputFile) -> OpenFile:
        return _OpenObject(self._bucket, Entry(path, planned.size, planned.version))

    def names(self, folder: str) -> list[str]:
        prefix, keys = _prefix(folder), []
        for page in self._pages(prefix, Delimiter="/"):
            keys += [found["Key"] for found in page.get("Contents", [])]
            keys += [found["Prefix"] for found in page.get("CommonPrefixes", [])]
        return [key[len(prefix) :].rstrip("/") for key in keys if key != prefix]

    def get(self, path: str) -> bytes | None:
        with suppress(FileNotFoundError):
            return _download(self._bucket, path)[0]
        return None

    def upload(self, path: str, upload_id: str = "") -> Upload:
        return Upload(self._bucket, _key(path), upload_id)

    def create(self, path: str, on_upload: Callable[[Upload], None] = lambda _: None) -> NewObject:
        """`on_upload` hears when the file turns out to need a multipart upload."""
        return NewObject(self, path, on_upload)

    def put(self, path: str, data: bytes, **conditions: Any) -> None:
        with explaining_errors("write", self.name(path)):
            client().put_object(
                Bucket=self._bucket, Key=_key(path), Body=data, ContentMD5=md5(data), **conditions
            )

    def _put_if(self, path: str, data: bytes, **conditions: Any) -> bool:
        try:
            self.put(path, data, **conditions)
        except (VersionError, FileNotFoundError):
            # A request that was sent again may have been refused because of its own first try.
            return self.get(path) == data
        except InfrastructureError:
            # Of two conditional writes at once, the loser gets a conflict rather than a refusal.
            if "IfNoneMatch" not in conditions or (present := self.get(path)) is None:
                raise
            return present == data
        return True

    def put_new(self, path: str, data: bytes) -> bool:
        return self._put_if(path, data, IfNoneMatch="*")

    def swap(self, path: str, expected: bytes, data: bytes | None) -> bool:
        try:
            content, etag = _download(self._bucket, path)
        except FileNotFoundError:
            return False
        if content != expected:
            return False
        return self.delete(path, etag) if data is None else self._put_if(path, data, IfMatch=etag)

    def delete(self, path: str, etag: str = "") -> bool:
        """Given an ETag, remove the object only if it still has it."""
        conditions: dict[str, Any] = {"IfMatch": etag} if etag else {}
        with (
            suppress(VersionError, FileNotFoundError),
            explaining_errors("remove", self.name(path)),
        ):
            client().delete_object(Bucket=self._bucket, Key=_key(path), **conditions)
            return True
        return False

    def remove(self, folder: str, names: Iterable[str]) -> None:
        unwanted = set(names)
        if not unwanted:
            return
        prefix = _prefix(folder)
        starting = min(unwanted) if len(unwanted) == 1 else ""
        keys = [
            f["Key"] for page in self._pages(prefix + starting) for f in page.get("Contents", [])
        ]
        paths = [f"/{key}" for key in keys if key[len(prefix) :].partition("/")[0] in unwanted]
        # One request each: deleting in bulk needs a checksum on which stores disagree.
        list(self.each(self.delete, paths))
