"""Brings one partition of every map task's output to this worker, while maps still run."""

import asyncio
import os
from collections.abc import Callable, Coroutine
from pathlib import Path

import grpc
import msgspec

from mapreduce.errors import DamagedMapOutputError
from mapreduce.protocol.bundles import Bundle
from mapreduce.protocol.channels import WORKER_SERVICE, method
from mapreduce.protocol.control import Peer
from mapreduce.protocol.intermediates import (
    FetchRequest,
    Frame,
    LinkedSegment,
    PartitionSegments,
    ReduceInput,
)
from mapreduce.protocol.work import AttemptId
from mapreduce.shuffle import Limits
from mapreduce.worker.finished_attempts import FinishedAttempts
from mapreduce.worker.frame_compression import data_of
from mapreduce.worker.identity import WorkerIdentity
from mapreduce.worker.peers import Peers
from mapreduce.worker.stored_output import StoredOutput

RETRY_PAUSE = 0.1
PARALLEL_BUNDLES = 4

_decode = msgspec.msgpack.Decoder(Frame).decode


class Fetch:
    def __init__(
        self,
        identity: WorkerIdentity,
        attempt: AttemptId,
        map_tasks: int,
        folder: Path,
        finished: FinishedAttempts,
        peers: Peers,
        stored: StoredOutput,
        advanced: Callable[[], None],
    ) -> None:
        self._identity, self._attempt, self._folder = identity, attempt, folder
        self._finished, self._peers, self._advanced = finished, peers, advanced
        self._stored, self._bundle_turns = stored, asyncio.Semaphore(PARALLEL_BUNDLES)
        self.segments = PartitionSegments(map_tasks)
        self.silent_seconds: dict[str, float] = {}
        """Seconds since each peer was last heard. The agent's clock adds to them."""
        self._result: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._transfers: set[asyncio.Task[None]] = set()

    async def run(self) -> ReduceInput:
        self._spawn(self._follow_own_output())
        self._spawn(self._follow_peers())
        self._spawn(self._follow_bundles())
        try:
            await self._result
        finally:
            for task in self._transfers:
                task.cancel()
            self.silent_seconds.clear()
        return self.segments.result()

    def _spawn(self, work: Coroutine[None, None, None]) -> asyncio.Task[None]:
        def forward_error(task: asyncio.Task[None]) -> None:
            error = None if task.cancelled() else task.exception()
            if error is not None and not self._result.done():
                self._result.set_exception(error)

        task = asyncio.create_task(work)
        task.add_done_callback(forward_error)
        self._transfers.add(task)
        return task

    def _note_arrival(self) -> None:
        self._advanced()
        if self.segments.complete and not self._result.done():
            self._result.set_result(None)

    async def _follow_own_output(self) -> None:
        cursor, finished = 0, self._finished
        while True:
            for attempt in finished.served[cursor:]:
                if output := finished.served_output(attempt):
                    offset, header = output.locate(attempt.index, self._attempt.index)
                    self.segments.add(header, output.path, offset)
            cursor = len(finished.served)
            self._note_arrival()
            await finished.more_served.wait()

    async def _follow_peers(self) -> None:
        following: dict[Peer, asyncio.Task[None]] = {}
        while not self.segments.complete:
            present = set(self._peers.by_name.values())
            for peer in following.keys() - present:
                following.pop(peer).cancel()
                self.silent_seconds.pop(peer.worker, None)
            for peer in present - following.keys():
                self.silent_seconds[peer.worker] = 0.0
                following[peer] = self._spawn(self._follow(peer))
            await self._peers.changed.wait()

    async def _follow_bundles(self) -> None:
        reading: dict[str, asyncio.Task[None]] = {}
        while True:
            bundles = self._stored.bundles
            for name in reading.keys() - bundles.keys():
                reading.pop(name).cancel()
            for name in bundles.keys() - reading.keys():
                if bundles[name].stage == self._attempt.stage:
                    reading[name] = self._spawn(self._read_bundle(bundles[name]))
            await self._stored.changed.wait()

    async def _read_bundle(self, bundle: Bundle) -> None:
        path, start, end = self._folder / f"bundle-{bundle.name}", 0, 0
        async with self._bundle_turns:
            if all(map(self.segments.has, bundle.maps)):
                return
            async for read in self._stored.read(bundle, self._attempt.index):
                if isinstance(read, list):
                    for header in read:
                        self.segments.add(header, str(path), start)
                        start += header.length
                else:
                    _write(path, memoryview(read), end)
                    end += len(read)
                self._note_arrival()

    async def _follow(self, peer: Peer) -> None:
        path = self._folder / f"from-{peer.worker}-{len(self._transfers)}"
        cursor = start = 0
        stage, partition = self._attempt.stage, self._attempt.index
        shares_disk = self._identity.settings.shares_disk
        link_bytes = Limits.from_environment().link_bytes if shares_disk else None
        while True:
            request = FetchRequest(
                stage, partition, cursor, link_bytes, may_compress=not shares_disk
            )
            fetch = method(self._peers.channel(peer), "unary_stream", WORKER_SERVICE, "Fetch")
            call = fetch(msgspec.msgpack.encode(request), metadata=self._identity.metadata)
            # A segment that the last stream left unfinished is sent again from its start.
            end = start
            try:
                while message := await call.read():
                    frame: Frame = _decode(message)
                    self.silent_seconds[peer.worker] = 0.0
                    if frame.damaged_map is not None:
                        raise DamagedMapOutputError(frame.damaged_map)
                    if not all(self._link(link, path) for link in frame.links):
                        link_bytes = None
                        break
                    if data := data_of(frame):
                        _write(path, data, end)
                        end += len(data)
                    for header in frame.headers:
                        self.segments.add(header, str(path), start)
                        start += header.length
                    cursor = frame.cursor
                    if frame.data or frame.headers or frame.links:
                        self._note_arrival()
            except grpc.RpcError:
                pass
            finally:
                call.cancel()
            await asyncio.sleep(RETRY_PAUSE)

    def _link(self, link: LinkedSegment, beside: Path) -> bool:
        """A hard link, which outlives the peer. False if the peer has to send the segment."""
        path = f"{beside}-map-{link.header.map_index}"
        try:
            beside.parent.mkdir(exist_ok=True)
            os.link(link.path, path)
        except OSError:
            return False
        self.segments.add(link.header, path, link.offset)
        return True


def _write(path: Path, data: memoryview, offset: int) -> None:
    """The file is opened for each frame, since there may be more peers than descriptors."""
    path.parent.mkdir(exist_ok=True)
    with open(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
        file.seek(offset)
        file.write(data)
