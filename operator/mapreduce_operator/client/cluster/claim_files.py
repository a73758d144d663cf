"""Reads and writes a claim's files, through `archive.py` running in a pod that mounts it."""

import contextlib
import inspect
import io
import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import websocket
from typing_extensions import Buffer

from mapreduce.raw_files import Readable, Writable
from mapreduce.spec import Workers
from mapreduce.spec.paths import Location
from mapreduce.storage import globs
from mapreduce_operator.client.cluster import archive
from mapreduce_operator.client.cluster.claim_pod import CONTAINER, MOUNT, claim_pod
from mapreduce_operator.client.cluster.connection import Connection
from mapreduce_operator.client.errors import CommandError
from mapreduce_operator.kube.apiserver.objects import PODS

_STDIN, _STDOUT, _STDERR, _RESULT = b"\0", b"\1", b"\2", b"\3"
FRAME_BYTES = 256 * 1024


class _CommandInPod(Readable, Writable):
    """The stdin and stdout of a command in a pod. Its output ends only if it succeeded."""

    def __init__(self, socket: websocket.WebSocket, claim: str) -> None:
        self._socket, self._claim = socket, claim
        self._unread = memoryview(b"")
        self._errors = self._result = b""

    def write(self, data: Buffer) -> int:
        frame = bytes(memoryview(data)[:FRAME_BYTES])
        try:
            self._socket.send_binary(_STDIN + frame)
        except (websocket.WebSocketException, OSError):
            self.readall()  # Raises with the command's own reason, if it gave one.
            raise self._failure() from None
        return len(frame)

    def readinto(self, buffer: Buffer) -> int:
        while not self._unread and not self._result:
            self._receive()
        if not self._unread and json.loads(self._result).get("status") != "Success":
            raise self._failure()
        view = memoryview(buffer)
        size = min(len(view), len(self._unread))
        view[:size], self._unread = self._unread[:size], self._unread[size:]
        return size

    def _receive(self) -> None:
        try:
            opcode, frame = self._socket.recv_data()
        except (websocket.WebSocketException, OSError):
            raise self._failure() from None
        if opcode == websocket.ABNF.OPCODE_CLOSE:
            raise self._failure()
        if frame[:1] == _STDOUT:
            self._unread = memoryview(frame)[1:]
        elif frame[:1] == _STDERR:
            self._errors += frame[1:]
        elif frame[:1] == _RESULT:
            self._result = frame[1:]

    def _failure(self) -> CommandError:
        said = self._errors.decode(errors="replace").strip().replace(MOUNT, f"pvc://{self._claim}")
        result = json.loads(self._result or "{}").get("message")
        return CommandError(said or result or "the connection to the claim was lost")


@dataclass(frozen=True)
class ClaimFiles:
    connection: Connection
    namespace: str
    image: str | None = None
    workers: Workers | None = None

    def upload(self, source: Path, destination: Location) -> tuple[int, int]:
        """Returns how many files and bytes it copied."""
        with self._running("put", destination) as process:
            stream = io.BufferedWriter(process, FRAME_BYTES)
            archive.write_tar(source, stream)
            stream.detach()
            files, size = process.readall().split()
        return int(files), int(size)

    def measure(self, folder: Location) -> tuple[int, int]:
        """How many files are directly in a folder, and their bytes."""
        with self._running("measure", folder) as process:
            files, size = process.readall().split()
        return int(files), int(size)

    def remove(self, folder: Location) -> None:
        with self._running("remove", folder) as process:
            process.readall()

    @contextlib.contextmanager
    def reading(self, source: Location, *, only_data: bool = False) -> Iterator[IO[bytes]]:
        """The files at `source`, as `archive.write_tar` writes them."""
        with self._running("data" if only_data else "get", source) as process:
            stream = io.BufferedReader(process, FRAME_BYTES)
            yield stream
            stream.read()

    @contextlib.contextmanager
    def _running(self, action: str, location: Location) -> Iterator[_CommandInPod]:
        claim, writes = location.authority, action in ("put", "remove")
        source = inspect.getsource(globs) + inspect.getsource(archive)
        command = ["python", "-c", source, action, MOUNT + location.path]
        streams = ["stdin", "stdout", "stderr"]
        query = [("container", CONTAINER), *((name, "true") for name in streams)]
        with claim_pod(
            self.connection,
            self.namespace,
            claim,
            writable=writes,
            image=self.image,
            workers=self.workers,
        ) as pod:
            socket = self.connection.socket(
                PODS.path(self.namespace, pod, "exec"),
                query + [("command", word) for word in command],
            )
            try:
                yield _CommandInPod(socket, claim)
            finally:
                socket.shutdown()  # type: ignore[no-untyped-call]
