"""The gRPC service that workers call. One server carries the streams of every job."""

import asyncio
import logging
from collections.abc import Iterator
from contextlib import contextmanager

import grpc
import msgspec

from mapreduce.protocol import channels
from mapreduce.protocol.channels import GrpcContext, TlsIdentity
from mapreduce.protocol.control import PROTOCOL_VERSION, Hello, Report
from mapreduce_operator.service.driver import JobDriver, Outbox

log = logging.getLogger(__name__)
_encode = msgspec.msgpack.Encoder().encode
_decode_report = msgspec.msgpack.Decoder(Report).decode


class MasterServer:
    def __init__(self, tls: TlsIdentity | None) -> None:
        self._tls = tls
        self._jobs: dict[str, tuple[JobDriver, str]] = {}
        self._server: grpc.aio.Server | None = None

    async def start(self, address: str) -> int:
        methods: channels.Methods = {
            "Attend": grpc.stream_stream_rpc_method_handler(self._serve_worker),
            "Plan": grpc.unary_unary_rpc_method_handler(self._plan),
        }
        self._server, port = await channels.serve(
            address, self._tls, channels.MASTER_SERVICE, methods
        )
        return port

    async def stop(self, grace: float = 1.0) -> None:
        if self._server is not None:
            await self._server.stop(grace)

    @contextmanager
    def serving(self, driver: JobDriver, secret: str) -> Iterator[None]:
        served = self._jobs[driver.job.uid] = driver, secret
        try:
            yield
        finally:
            if self._jobs.get(driver.job.uid) is served:
                del self._jobs[driver.job.uid]

    async def _driver_for(self, context: GrpcContext) -> JobDriver:
        uid = channels.metadata_value(context, channels.JOB_KEY)
        if uid not in self._jobs:
            await context.abort(grpc.StatusCode.NOT_FOUND, "this process is not the job's master")
        driver, secret = self._jobs[uid]
        await channels.require_job(context, uid, secret, tls=self._tls is not None)
        version = channels.metadata_value(context, channels.VERSION_KEY)[:8]
        if version != str(PROTOCOL_VERSION):
            age = "new" if version.isdecimal() and int(version) > PROTOCOL_VERSION else "old"
            message = (
                f"the worker image is too {age}: it speaks protocol version {version}, and the "
                f"operator speaks {PROTOCOL_VERSION}. Build workers.image from the operator's image"
            )
            driver.fail("WorkerVersion", message)
            await context.abort(grpc.StatusCode.FAILED_PRECONDITION, message)
        return driver

    async def _plan(self, name: bytes, context: GrpcContext) -> bytes:
        plan = (await self._driver_for(context)).plan(name.decode(errors="replace"))
        if plan is None:
            await context.abort(grpc.StatusCode.NOT_FOUND, "the job has moved on from that plan")
        return plan

    async def _serve_worker(self, _: object, context: GrpcContext) -> None:
        driver = await self._driver_for(context)
        try:
            hello = msgspec.msgpack.decode(await context.read() or b"", type=Hello)
        except msgspec.DecodeError as error:
            await context.abort(grpc.StatusCode.INVALID_ARGUMENT, str(error))
        outbox = driver.connect(hello)
        if outbox is None:
            await context.abort(grpc.StatusCode.UNAVAILABLE, "the master is not ready")
        listener = asyncio.create_task(self._listen(driver, hello.worker, outbox, context))
        try:
            while (directive := await outbox.get()) is not None:
                await context.write(_encode(directive))
        finally:
            listener.cancel()
            driver.disconnect(hello.worker, outbox)

    async def _listen(
        self, driver: JobDriver, worker: str, outbox: Outbox, context: GrpcContext
    ) -> None:
        try:
            while message := await context.read():
                driver.report(worker, outbox, _decode_report(message))
        except msgspec.DecodeError as error:
            driver.fail("BadReport", f"worker {worker} sent a report that is not valid: {error}")
        except Exception as error:
            # One job's error must neither hang that job nor reach the others.
            log.exception("the master of %s failed on a report", driver.job.name)
            driver.fail("InternalError", f"the master failed on a report: {error!r}")
        finally:
            outbox.put_nowait(None)
