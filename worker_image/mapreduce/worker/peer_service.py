"""What a worker serves to its job's other workers: map output, slices, and its node's input."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from functools import partial

import grpc
import msgspec

from mapreduce.errors import InfrastructureError, JobError
from mapreduce.output.kept_slices import SliceFolder
from mapreduce.output.output_folder import OutputFolder
from mapreduce.protocol import channels
from mapreduce.protocol.bundles import BundleFile
from mapreduce.protocol.channels import GrpcContext
from mapreduce.protocol.intermediates import FetchRequest, Frame, LinkedSegment, SegmentHeader
from mapreduce.protocol.known_columns import KnownColumn
from mapreduce.protocol.remote import KeptRequest, ListRequest, ReadRequest, Reply
from mapreduce.protocol.slices import HelpReply, HelpRequest
from mapreduce.protocol.waiting import wait_at_most
from mapreduce.storage import Storage
from mapreduce.worker.finished_attempts import FinishedAttempts
from mapreduce.worker.frame_compression import compressed_if_it_shrinks
from mapreduce.worker.identity import WorkerIdentity
from mapreduce.worker.job_view import JobView
from mapreduce.worker.stored_output import StoredOutput

FRAME_BYTES = 2**20
HEADERS_PER_FRAME = 4096
LONGEST_READ = 32 * 2**20
KEEPALIVE = 0.5
PARALLEL_STORES = 4

_encode = msgspec.msgpack.Encoder().encode


class PeerService:
    def __init__(
        self,
        identity: WorkerIdentity,
        finished: FinishedAttempts,
        stored: StoredOutput,
        view: Callable[[], JobView | None],
        lend: Callable[[HelpRequest], Awaitable[HelpReply]],
    ) -> None:
        self._identity, self._finished, self._view = identity, finished, view
        self._stored, self._lend = stored, lend
        self._store_turns = asyncio.Semaphore(PARALLEL_STORES)
        self._listed: set[str] = set()

    async def start(self) -> str:
        identity = self._identity
        methods: channels.Methods = {
            "Fetch": grpc.unary_stream_rpc_method_handler(self._fetch),
            "Input": grpc.unary_unary_rpc_method_handler(self._input),
            "Help": grpc.unary_unary_rpc_method_handler(self._help),
            "Store": grpc.stream_unary_rpc_method_handler(self._store),
        }
        address = channels.host_and_port(identity.host, identity.settings.port)
        self._server, port = await channels.serve(
            address, identity.tls, channels.WORKER_SERVICE, methods
        )
        return channels.host_and_port(identity.host, port)

    async def _admit(self, context: GrpcContext) -> JobView:
        identity = self._identity
        uid = identity.settings.job.uid
        await channels.require_job(context, uid, identity.secret, tls=identity.tls is not None)
        view = self._view()
        if view is None:
            await context.abort(grpc.StatusCode.UNAVAILABLE, "this worker has only just started")
        return view

    async def _fetch(self, message: bytes, context: GrpcContext) -> None:
        """Send a partition's segments, and go on sending as more map tasks win."""
        await self._admit(context)
        request = msgspec.msgpack.decode(message, type=FetchRequest)
        cursor, sent = request.cursor, set[KnownColumn]()
        while True:
            more_served = self._finished.more_served
            for frame in self._frames(request, cursor, sent):
                cursor = frame.cursor
                if request.may_compress:
                    frame = await compressed_if_it_shrinks(frame)
                await context.write(_encode(frame))
            await wait_at_most(more_served, KEEPALIVE)

    def _frames(
        self, request: FetchRequest, cursor: int, sent: set[KnownColumn]
    ) -> Iterator[Frame]:
        view, served = self._view(), self._finished.served
        in_step = view is not None and view.job_update.stage == request.stage
        data, headers = bytearray(), list[SegmentHeader]()
        while in_step and cursor < len(served):
            attempt = served[cursor]
            if output := self._finished.served_output(attempt):
                start, header = output.locate(attempt.index, request.partition)
                if header.columns:  # Most map tasks have the same.
                    new = [column for column in header.columns if column not in sent]
                    sent.update(new)
                    header = msgspec.structs.replace(header, columns=new)
                if request.link_bytes and header.length >= request.link_bytes:
                    cursor += 1
                    link = LinkedSegment(header, output.path, start)
                    yield Frame(memoryview(data), headers, cursor, links=[link])
                    data, headers = bytearray(), []
                    continue
                at, end = start, start + header.length
                while at < end:
                    chunk = output.read(at, min(end - at, FRAME_BYTES))
                    if not chunk:
                        yield Frame(memoryview(b""), [], cursor, damaged_map=attempt.index)
                        return
                    at += len(chunk)
                    data += chunk
                    if at < end:
                        yield Frame(memoryview(data), headers, cursor)
                        data, headers = bytearray(), []
                headers.append(header)
            cursor += 1
            is_full = len(data) >= FRAME_BYTES or len(headers) >= HEADERS_PER_FRAME
            if is_full or (headers and headers[-1].skipped):  # Skipped records may be large.
                yield Frame(memoryview(data), headers, cursor)
                data, headers = bytearray(), []
        yield Frame(memoryview(data), headers, cursor)

    async def _help(self, message: bytes, context: GrpcContext) -> bytes:
        await self._admit(context)
        return _encode(await self._lend(msgspec.msgpack.decode(message, type=HelpRequest)))

    async def _store(self, _: object, context: GrpcContext) -> bytes:
        """The request is read only in its turn, so that many leaving peers cannot fill memory."""
        await self._admit(context)
        async with self._store_turns:
            file = msgspec.msgpack.decode(await context.read(), type=BundleFile)
            return await _reply(partial(self._stored.write, file))

    async def _input(self, message: bytes, context: GrpcContext) -> bytes:
        view = await self._admit(context)
        request = msgspec.msgpack.decode(message, type=ListRequest | ReadRequest | KeptRequest)
        return await _reply(partial(self._answer, view, request))

    def _answer(self, view: JobView, request: ListRequest | ReadRequest | KeptRequest) -> Reply:
        mounts, node = self._identity.settings.mounts, self._identity.node
        storage = Storage(mounts, node, stamps=bool(view.spec.cache))
        if isinstance(request, KeptRequest):
            store, path = storage.locate(str(view.spec.locate(view.spec.output.path)))
            output = OutputFolder(store, path, self._identity.settings.job.uid, lambda: None)
            return Reply(data=SliceFolder(output, request.key).answer(request))
        if isinstance(request, ListRequest):
            if not view.may_list(request.path):
                raise InfrastructureError(f"{request.path} is not a path of this job")
            files = storage.list(request.path, markers=True)
            self._listed.update(file.path for file in files)
            return Reply(files=files)
        path = request.file.path
        if not (path in self._listed or path in view.planned_paths or self._is_ours(view, path)):
            raise InfrastructureError(f"{path} is not in this job's plan")
        length = min(request.length, LONGEST_READ)
        return Reply(data=storage.read_for_peer(request.file, request.offset, length))

    def _is_ours(self, view: JobView, path: str) -> bool:
        """An earlier step's output is sampled before the plan that names it exists."""
        output = str(view.spec.locate(view.spec.output.path)).rstrip("/")
        folder = f"{output}/_temporary/{self._identity.settings.job.uid}/"
        return path.startswith(folder) and ".." not in path.split("/")


async def _reply(answer: Callable[[], Reply | None]) -> bytes:
    try:
        reply = await asyncio.to_thread(answer) or Reply()
    except (JobError, InfrastructureError, OSError) as error:
        text = str(error).encode(errors="backslashreplace").decode()
        reply = Reply(error=text, fatal=isinstance(error, JobError))
    return _encode(reply)
