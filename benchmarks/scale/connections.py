"""The real gRPC service, with another process that holds one connection for each worker."""

import asyncio
import multiprocessing
import time
from collections.abc import Collection

from msgspec import msgpack

from benchmarks.scale.simulated_job import SimulatedJob
from mapreduce.protocol import channels
from mapreduce.protocol.control import Directive, Finished, Hello, Report
from mapreduce.protocol.work import JobIdentity, Topology
from mapreduce_operator.api.status import JobStatus
from mapreduce_operator.master.platform_messages import Announcement, Demand, Observation
from mapreduce_operator.service.driver import JobDriver
from mapreduce_operator.service.grpc_server import MasterServer

_JOB, _SECRET = JobIdentity("", "scale", "scale"), "secret"


class NullPlatform:
    """A platform that keeps nothing, and notes when the tasks began."""

    def __init__(self) -> None:
        self.open = asyncio.Event()

    async def store_status(self, status: JobStatus) -> None:
        if status.steps[0].map.total == 0:
            self.planning = time.perf_counter(), time.process_time()

    async def store_plan(self, name: str, data: bytes) -> None:
        pass

    async def load_plan(self, name: str) -> bytes:
        raise NotImplementedError

    async def drop_plans(self, keep: Collection[str]) -> None:
        pass

    async def job_has_ended(self, job: JobIdentity) -> bool:
        return False

    def want_workers(self, demand: Demand) -> None:
        self.open.set()

    def announce(self, announcement: Announcement) -> None:
        pass


async def _connect_worker(job: SimulatedJob, address: str, number: int) -> None:
    """Finishes each task at once, and each reduce task too: the master checks only its digest."""
    async with channels.dial(address, None, "") as channel:
        attend = channels.method(channel, "stream_stream", channels.MASTER_SERVICE, "Attend")
        call = attend(metadata=channels.request_metadata(_JOB.uid, _SECRET))
        await call.write(msgpack.encode(Hello(f"1-{number}", job.node(number), address, 1, True)))
        while not (directive := msgpack.decode(await call.read(), type=Directive)).dismissed:
            done = [Finished(start.attempt, job.result(start.work)) for start in directive.start]
            try:
                await call.write(msgpack.encode(Report(finished=done)))
            except asyncio.InvalidStateError:
                return


def _connect_workers(job: SimulatedJob, address: str) -> None:
    async def attend_all() -> None:
        workers = (_connect_worker(job, address, number) for number in range(job.workers))
        await asyncio.gather(*workers, return_exceptions=True)

    asyncio.run(attend_all())


async def serve_connections(job: SimulatedJob) -> tuple[float, float]:
    """Task completions a second, and the master's processor seconds for each."""
    platform, server = NullPlatform(), MasterServer(tls=None)
    driver = JobDriver(_JOB, job.spec, None, platform)
    driver.observe(Observation(Topology()))
    address = f"127.0.0.1:{await server.start('127.0.0.1:0')}"
    with server.serving(driver, _SECRET):
        running = asyncio.create_task(driver.run())
        await platform.open.wait()
        workers = multiprocessing.get_context("spawn").Process(
            target=_connect_workers, args=(job, address), daemon=True
        )
        workers.start()
        status = await running
        ended = time.perf_counter(), time.process_time()
        await server.stop()
    workers.join()
    tasks = job.maps + job.partitions
    if status.counters.get("maps", 0) + status.counters.get("reduces", 0) != tasks:
        raise RuntimeError(f"the job went wrong: {status.message}")
    return tasks / (ended[0] - platform.planning[0]), (ended[1] - platform.planning[1]) / tasks
