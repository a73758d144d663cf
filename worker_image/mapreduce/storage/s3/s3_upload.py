"""Writing to S3 in chunks. Nothing shows under a key until its upload is completed."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from typing_extensions import Buffer

from mapreduce.errors import JobError
from mapreduce.protocol.s3_access import S3Access
from mapreduce.storage.background_request import BackgroundRequest
from mapreduce.storage.object_store import CHUNK_BYTES, key_of
from mapreduce.storage.s3.s3_client import client, explaining_errors, md5
from mapreduce.storage.store import NewFile

if TYPE_CHECKING:
    from mapreduce.storage.s3.s3_store import S3Store

MAX_CHUNKS = 10_000
_WRITER = "mapreduce-file"


def chunk_numbers(size: int) -> range:
    return range(1, max(0, size - 1) // CHUNK_BYTES + 2)


class Upload:
    """A multipart upload, which any worker can complete or abort."""

    def __init__(
        self, bucket: str, key: str, upload_id: str = "", access: S3Access | None = None
    ) -> None:
        self._access = access
        self._object: dict[str, Any] = {"Bucket": bucket, "Key": key}
        self._name = f"s3://{bucket}/{key}"
        self.id = upload_id

    def begin(self, token: str = "") -> None:
        with explaining_errors("write", self._name):
            self.id = client(self._access).create_multipart_upload(
                **self._object, Metadata={_WRITER: token} if token else {}
            )["UploadId"]

    def _chunk(self, number: int) -> dict[str, Any]:
        if number > MAX_CHUNKS:
            raise JobError(
                f"{self._name} would be larger than {MAX_CHUNKS * CHUNK_BYTES >> 30} GiB, the most "
                "that one task can write to a file on S3: use more reducers, or smaller splits"
            )
        return self._object | {"UploadId": self.id, "PartNumber": number}

    def add(self, number: int, data: bytes) -> str:
        with explaining_errors("write", self._name):
            return client(self._access).upload_part(
                **self._chunk(number), Body=data, ContentMD5=md5(data)
            )["ETag"]

    def copy(self, source: str, size: int, number: int) -> str:
        """Have the store take a chunk from an object of `size` bytes in the same bucket."""
        options = self._chunk(number)
        options["CopySource"] = self._object | {"Key": key_of(source)}
        # Amazon refuses a range of a small object.
        if size > CHUNK_BYTES:
            end = min(number * CHUNK_BYTES, size)
            options["CopySourceRange"] = f"bytes={(number - 1) * CHUNK_BYTES}-{end - 1}"
        with explaining_errors("write", self._name):
            return client(self._access).upload_part_copy(**options)["CopyPartResult"]["ETag"]

    def size(self) -> int | None:
        """None once it has been completed or aborted."""
        with suppress(FileNotFoundError), explaining_errors("check", self._name):
            pages = client(self._access).get_paginator("list_parts")
            found = pages.paginate(**self._object, UploadId=self.id)
            sizes = [chunk["Size"] for page in found for chunk in page.get("Parts", [])]
            return sum(sizes) if sizes else None
        return None

    def complete(self, etags: list[str]) -> None:
        chunks: Any = [{"PartNumber": n, "ETag": etag} for n, etag in enumerate(etags, 1)]
        with explaining_errors("write", self._name):
            client(self._access).complete_multipart_upload(
                **self._object, UploadId=self.id, MultipartUpload={"Parts": chunks}
            )

    def is_published(self, token: str) -> bool:
        """Whether the object under the key is the one that was begun with `token`."""
        with suppress(FileNotFoundError), explaining_errors("check", self._name):
            metadata = client(self._access).head_object(**self._object)["Metadata"]
            return token in [value for name, value in metadata.items() if name.lower() == _WRITER]
        return False

    def abort(self) -> None:
        with suppress(FileNotFoundError), explaining_errors("abort the upload to", self._name):
            client(self._access).abort_multipart_upload(**self._object, UploadId=self.id)


class UploadingFile(NewFile):
    """`finish` sends the last chunk, and leaves the upload for the commit to complete."""

    def __init__(self, upload: Upload, begin: Callable[[], None] | None = None) -> None:
        """`begin` runs while the first chunk is filled."""
        self.upload = upload
        self._beginning = BackgroundRequest(begin) if begin else None
        self.etags: list[str] = []
        self._held = bytearray()
        self._sending: BackgroundRequest[str] | None = None

    def write(self, data: Buffer, /) -> int:
        view = memoryview(data)
        self._held += view
        self.size += view.nbytes
        while len(self._held) >= CHUNK_BYTES:
            self._send(CHUNK_BYTES)
        return view.nbytes

    def _send(self, length: int) -> None:
        """The task fills the next chunk while this one is on its way."""
        self.await_sent()
        chunk = bytes(memoryview(self._held)[:length])
        del self._held[:length]
        self._sending = BackgroundRequest(partial(self.upload.add, len(self.etags) + 1, chunk))

    def await_sent(self) -> None:
        if self._beginning:
            self._beginning.result()
        if self._sending:
            self.etags.append(self._sending.result())
            self._sending = None

    def finish(self) -> None:
        if self._held or not self.size:
            self._send(len(self._held))
        self.await_sent()

    def discard(self) -> None:
        self._held.clear()
        # A chunk that arrives after the abort may be kept, and billed.
        if self._beginning:
            self._beginning.wait()
        if self._sending:
            self._sending.wait()
        if self.upload.id:
            self.upload.abort()


class NewS3Object(UploadingFile):
    """`finish` makes the object. A small one takes a single request."""

    def __init__(self, store: "S3Store", path: str, on_begin: Callable[[Upload], None]) -> None:
        super().__init__(store.upload(path))
        self._store, self._path, self._on_begin = store, path, on_begin
        self._may_exist = False

    def _send(self, length: int) -> None:
        if not self.upload.id:
            self.upload.begin()
            self._on_begin(self.upload)
        super()._send(length)

    def finish(self) -> None:
        self._may_exist = True
        if self.upload.id:
            super().finish()
            self.upload.complete(self.etags)
            self.upload.id = ""
        else:
            self._store.put(self._path, bytes(self._held))
            self._held.clear()

    def discard(self) -> None:
        super().discard()
        if self._may_exist:
            self._store.delete(self._path)
