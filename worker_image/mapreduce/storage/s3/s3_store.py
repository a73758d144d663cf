"""S3, and stores that speak its protocol."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from io import BytesIO
from typing import TYPE_CHECKING, Any

from botocore import exceptions

from mapreduce.errors import JobError
from mapreduce.protocol.plan import InputFile
from mapreduce.protocol.s3_access import S3Access
from mapreduce.storage.object_store import ABSENT, DeniedError, ObjectStore, key_of
from mapreduce.storage.s3.s3_client import client, explaining_errors, md5
from mapreduce.storage.s3.s3_stream import StreamedObject
from mapreduce.storage.s3.s3_upload import NewS3Object, Upload
from mapreduce.storage.store import FileInfo, Item, OpenFile, Result, Store, VersionError

if TYPE_CHECKING:
    from mapreduce.storage.commit.committer import Committer

_BODY_TRIES = 3
_BROKEN_BODY = (
    exceptions.ResponseStreamingError,
    exceptions.IncompleteReadError,
    exceptions.ReadTimeoutError,
)


class S3Store(ObjectStore):
    def __init__(self, bucket: str, access: S3Access | None = None) -> None:
        super().__init__(f"s3://{bucket}")
        self._bucket, self._access = bucket, access

    def each(
        self, action: Callable[[Item], Result], items: Iterable[Item], *, small: bool = False
    ) -> Iterator[Result]:
        client(self._access)
        return super().each(action, items, small=small)

    def committer(self, output: str, tick: Callable[[], None]) -> "Committer[Store]":
        from mapreduce.storage.commit.by_upload import UploadCommitter

        return UploadCommitter(self, output, tick)

    def require_conditional_writes(self, path: str, content: bytes) -> None:
        for header, value in (("If-None-Match", ABSENT), ("If-Match", f'"{"0" * 32}"')):
            with suppress(VersionError):
                self.put(path, content, value)
                raise JobError(
                    f"the store of {self.prefix} ignores {header} on a write, so two workers could "
                    "commit different files: upgrade the store, or choose another output.path"
                )

    def _pages(self, prefix: str, **options: Any) -> Iterator[Any]:
        with explaining_errors("list", self.name("/" + prefix)):
            paginator = client(self._access).get_paginator("list_objects_v2")
            yield from paginator.paginate(Bucket=self._bucket, Prefix=prefix, **options)

    def stat(self, path: str) -> FileInfo | None:
        if not key_of(path) or path.endswith("/"):
            return None
        try:
            with explaining_errors("read", self.name(path)):
                found = client(self._access).head_object(Bucket=self._bucket, Key=key_of(path))
        except FileNotFoundError:
            return None
        except DeniedError:
            # A policy for `folder/*` denies `folder` itself, which is not an object at all.
            first = []
            with suppress(DeniedError):
                first = next(self._pages(key_of(path), MaxKeys=1)).get("Contents", [])
            if first and first[0]["Key"] == key_of(path):
                raise
            return None
        if found.get("ContentType", "").endswith("directory"):
            return None
        return FileInfo(path, found["ContentLength"], found["ETag"])

    def objects(self, prefix: str, *, shallow: bool = False) -> Iterator[FileInfo]:
        for page in self._pages(prefix, **({"Delimiter": "/"} if shallow else {})):
            yield from (FileInfo(f["Key"], f["Size"], f["ETag"]) for f in page.get("Contents", []))
            yield from (FileInfo(f["Prefix"], 0, "") for f in page.get("CommonPrefixes", []))

    def _get(self, path: str, version: str, span: range | None) -> Any:
        options: dict[str, Any] = {"IfMatch": version} if version else {}
        options |= {"Range": f"bytes={span[0]}-{span[-1]}"} if span else {}
        with explaining_errors("read", self.name(path)):
            return client(self._access).get_object(Bucket=self._bucket, Key=key_of(path), **options)

    def open(self, path: str, planned: InputFile) -> OpenFile:
        def stream(span: range) -> Any:
            response = self._get(path, planned.version, span)
            # A store that ignores the range must not pass the file's start off as its middle.
            return response["Body"] if response["ContentLength"] == len(span) else BytesIO()

        return StreamedObject(super().open(path, planned), stream)

    def download(
        self, path: str, version: str = "", span: range | None = None
    ) -> tuple[bytes, str]:
        """boto3 retries a request, but not a body that breaks off."""
        tries = 0
        with explaining_errors("read", self.name(path)):
            while True:
                response = self._get(path, version, span)
                try:
                    return response["Body"].read(), response["ETag"]
                except _BROKEN_BODY:
                    if (tries := tries + 1) == _BODY_TRIES:
                        raise

    def upload(self, path: str, upload_id: str = "") -> Upload:
        return Upload(self._bucket, key_of(path), upload_id, self._access)

    def create(
        self, path: str, on_upload: Callable[[Upload], None] = lambda _: None
    ) -> NewS3Object:
        """`on_upload` hears when the file turns out to need a multipart upload."""
        return NewS3Object(self, path, on_upload)

    def put(self, path: str, data: bytes, replacing: str | None = None) -> None:
        conditions: dict[str, Any] = {"IfMatch": replacing} if replacing else {}
        conditions |= {"IfNoneMatch": "*"} if replacing == ABSENT else {}
        with explaining_errors("write", self.name(path)):
            client(self._access).put_object(
                Bucket=self._bucket, Key=key_of(path), Body=data, ContentMD5=md5(data), **conditions
            )

    def delete(self, path: str, version: str = "") -> bool:
        conditions: dict[str, Any] = {"IfMatch": version} if version else {}
        with (
            suppress(VersionError, FileNotFoundError),
            explaining_errors("remove", self.name(path)),
        ):
            client(self._access).delete_object(Bucket=self._bucket, Key=key_of(path), **conditions)
            return True
        return False
