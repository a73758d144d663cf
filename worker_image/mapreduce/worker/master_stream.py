"""A worker's stream to the master. When it breaks, work goes on until a master is found."""

import asyncio
import contextlib
import socket
import time

import grpc
import msgspec

from mapreduce.protocol import channels
from mapreduce.protocol.control import Directive, Hello, Report
from mapreduce.protocol.waiting import wait_at_most
from mapreduce.worker.agent import Agent
from mapreduce.worker.departure import Departure
from mapreduce.worker.identity import WorkerIdentity
from mapreduce.worker.job_view import RefusedError

# The master sends something every second.
SILENT_SECONDS = 3.0
RETRY_PAUSE = 0.2
PLAN_TIMEOUT = 60.0
RESULTS_PER_REPORT = 256

_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(Directive).decode
GrpcStream = grpc.aio.StreamStreamCall[bytes, bytes]


class MasterStream:
    def __init__(
        self, identity: WorkerIdentity, agent: Agent, departure: Departure, address: str
    ) -> None:
        self._departure = departure
        self._identity, self._agent, self._address = identity, agent, address
        self._highest_epoch = 0
        self._last_tried = ""

    async def run(self) -> None:
        """Returns when the master dismisses this worker."""
        while True:
            for address in await self._masters():
                self._last_tried = address
                try:
                    if await self._exchange(address):
                        return
                except grpc.aio.AioRpcError as error:
                    if error.code() is grpc.StatusCode.FAILED_PRECONDITION:
                        raise RefusedError(error.details()) from None
                except TimeoutError:
                    pass
            await asyncio.sleep(RETRY_PAUSE)

    async def _masters(self) -> list[str]:
        host, _, port = self._identity.settings.master.rpartition(":")
        try:
            async with asyncio.timeout(SILENT_SECONDS):
                loop = asyncio.get_running_loop()
                found = await loop.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        except OSError:
            # The name service may be down while the master is not.
            return [self._last_tried] if self._last_tried else []
        addresses = {channels.host_and_port(str(each[4][0]), int(port)) for each in found}
        return sorted(addresses, key=lambda address: address == self._last_tried)

    async def _exchange(self, address: str) -> bool:
        identity, service = self._identity, channels.MASTER_SERVICE
        async with channels.dial(address, identity.tls, channels.MASTER_TLS_NAME) as channel:

            async def fetch_plan(name: str) -> bytes:
                method = channels.method(channel, "unary_unary", service, "Plan")
                call = method(name.encode(), metadata=identity.metadata, timeout=PLAN_TIMEOUT)
                plan: bytes = await call
                return plan

            attend = channels.method(channel, "stream_stream", service, "Attend")
            call = attend(metadata=identity.metadata)
            reporter = asyncio.create_task(self._keep_reporting(call))
            try:
                first = True
                while True:
                    async with asyncio.timeout(SILENT_SECONDS):
                        message = await call.read()
                    if not message:
                        return False
                    directive: Directive = _decode(message)
                    if directive.dismissed:
                        return True
                    for grant in directive.grants:
                        self._agent.permits.deliver(grant, time.monotonic())
                    if directive.job_update is not None:
                        self._highest_epoch = max(self._highest_epoch, directive.job_update.epoch)
                    await self._agent.apply(directive, fetch_plan, first=first)
                    first, self._departure.has_master = False, True
            finally:
                reporter.cancel()
                self._departure.has_master = False

    async def _keep_reporting(self, call: GrpcStream) -> None:
        agent, settings = self._agent, self._identity.settings
        hello = Hello(
            settings.worker,
            self._identity.node,
            self._address,
            settings.slots,
            settings.writes_output,
            self._highest_epoch,
            reads_bundles=True,
        )
        agent.unreported = [result.finished for result in agent.finished.by_attempt.values()]
        agent.permits.begin_stream()
        # The reader sees the same error, with its reason.
        with contextlib.suppress(grpc.RpcError, asyncio.InvalidStateError):
            await call.write(_encode(hello))
            while True:
                agent.should_report.clear()
                await call.write(_encode(self._next_report()))
                if not agent.unreported:
                    interval = min(1.0, agent.view.worker_timeout / 5) if agent.view else 0.2
                    await wait_at_most(agent.should_report, interval)

    def _next_report(self) -> Report:
        agent = self._agent
        finished = agent.unreported[:RESULTS_PER_REPORT]
        del agent.unreported[:RESULTS_PER_REPORT]
        kept = [result for result in finished if result.attempt in agent.finished.by_attempt]
        open_slots = sum(slot.is_open for slot in agent.slots)
        if agent.unreported:
            return Report(finished=kept, complete=False, open_slots=open_slots)
        given_back, agent.given_back = agent.given_back, []
        return Report(
            agent.running(),
            kept,
            agent.unreachable(),
            open_slots=open_slots,
            exit_timed_out=any(slot.exit_timed_out for slot in agent.slots),
            permit_requests=agent.permits.take_requests(time.monotonic()),
            leaving=agent.leaving.is_set(),
            given_back=given_back,
            hand_overs=self._departure.bundles.hand_overs(),
        )
