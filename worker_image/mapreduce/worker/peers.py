"""The job's other workers, and reading input through them."""

import asyncio

import grpc
import msgspec

from mapreduce.protocol import channels
from mapreduce.protocol.bundles import BundleFile
from mapreduce.protocol.control import Peer
from mapreduce.protocol.remote import KeptRequest, ListRequest, ReadRequest, Reply
from mapreduce.protocol.slices import HelpReply, HelpRequest
from mapreduce.worker.identity import WorkerIdentity

LIST_TIMEOUT = 300.0
SLOWEST_READ_RATE = 2**20


class Peers:
    def __init__(self, identity: WorkerIdentity) -> None:
        self._identity = identity
        self.by_name: dict[str, Peer] = {}
        self.changed = asyncio.Event()
        self.worker_timeout = 10.0
        self._channels: dict[Peer, grpc.aio.Channel] = {}
        self._failed: set[Peer] = set()

    async def update(self, joined: list[Peer], left: list[str], *, replace: bool) -> None:
        if replace:
            self.by_name.clear()
        self.by_name |= {peer.worker: peer for peer in joined}
        for name in [*left, self._identity.settings.worker]:
            self.by_name.pop(name, None)
        self.changed.set()
        self.changed = asyncio.Event()
        for peer in [peer for peer in self._channels if self.by_name.get(peer.worker) != peer]:
            await self._channels.pop(peer).close()

    def channel(self, peer: Peer) -> grpc.aio.Channel:
        if peer not in self._channels:
            name = channels.job_tls_name(self._identity.settings.job.uid)
            self._channels[peer] = channels.dial(peer.address, self._identity.tls, name)
        return self._channels[peer]

    async def relay(self, request: ListRequest | ReadRequest | KeptRequest | BundleFile) -> Reply:
        """Ask a worker on a node that has the input, and failing that, another."""
        nodes: tuple[str, ...]
        method = "Store" if isinstance(request, BundleFile) else "Input"
        if isinstance(request, ListRequest):
            nodes, what, timeout = (request.node,), request.path, LIST_TIMEOUT
        elif isinstance(request, KeptRequest | BundleFile):
            nodes, what = (request.node,), "the output folder"
            sent = [request.data] if isinstance(request, BundleFile) else request.outcomes.values()
            timeout = self.worker_timeout + sum(map(len, sent)) / SLOWEST_READ_RATE
        else:
            nodes, what = request.file.nodes, request.file.path
            timeout = self.worker_timeout + request.length / SLOWEST_READ_RATE
        reply = Reply(error=f"no worker on {', '.join(nodes)} answers for {what}")
        holders = [peer for peer in self.by_name.values() if peer.node in nodes]
        for peer in sorted(holders, key=self._failed.__contains__):
            if answer := await self._ask(peer, method, request, timeout):
                reply = msgspec.msgpack.decode(answer, type=Reply)
                if not reply.error or reply.fatal:
                    break
            self._failed.add(peer)
        return reply

    async def help(self, worker: str, request: HelpRequest) -> HelpReply | None:
        """None if that worker does not answer."""
        peer = self.by_name.get(worker)
        answer = await self._ask(peer, "Help", request, self.worker_timeout) if peer else None
        return msgspec.msgpack.decode(answer, type=HelpReply) if answer else None

    async def _ask(self, peer: Peer, name: str, request: object, timeout: float) -> bytes | None:
        method = channels.method(self.channel(peer), "unary_unary", channels.WORKER_SERVICE, name)
        message = msgspec.msgpack.encode(request)
        call = method(message, metadata=self._identity.metadata, timeout=timeout)
        # Closing the channel of a peer that has left cancels the call, which must not cancel us.
        await asyncio.wait([answer := asyncio.ensure_future(call)])
        if answer.cancelled() or answer.exception():
            return None
        return bytes(answer.result())
