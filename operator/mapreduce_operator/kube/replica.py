"""One operator process: it stands by until it has the Lease, and then runs every job's master."""

import asyncio
import logging
import signal
from collections.abc import Iterator

from prometheus_client import REGISTRY

from mapreduce.protocol.channels import MASTER_TLS_NAME
from mapreduce.spec import JobSpec
from mapreduce_operator.kube import metrics
from mapreduce_operator.kube.abandoned_claim_pods import sweep_strays
from mapreduce_operator.kube.apiserver.client import Client
from mapreduce_operator.kube.apiserver.lease import Lease
from mapreduce_operator.kube.apiserver.watches import Watches
from mapreduce_operator.kube.background import persistently
from mapreduce_operator.kube.certificates import Authority
from mapreduce_operator.kube.cluster import Cluster
from mapreduce_operator.kube.config import GRPC_PORT, OPENSHIFT_API, Config
from mapreduce_operator.kube.jobs.dispatcher import Jobs
from mapreduce_operator.kube.probes import serve_probes
from mapreduce_operator.kube.schedules.controller import Schedules
from mapreduce_operator.service.grpc_server import MasterServer

log = logging.getLogger(__name__)


class Replica:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._lease = Lease(config)
        self._jobs: Jobs | None = None

    async def run(self) -> int:
        """Returns the exit status. Nothing needs saving: workers repeat what a checkpoint lacks."""
        stopping = asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, stopping.set)
        JobSpec.model_rebuild()
        await serve_probes(self._pulses)
        working = asyncio.create_task(self._stand_by_then_lead())
        waiting = asyncio.create_task(stopping.wait())
        await asyncio.wait([working, waiting], return_when="FIRST_COMPLETED")
        if working.done():
            error = working.exception()
            log.error("exiting: %s", error or "another replica holds the Lease", exc_info=error)
        working.cancel()
        if self._jobs:
            self._jobs.stop()
        await self._lease.release()
        return 0 if stopping.is_set() else 1

    async def _stand_by_then_lead(self) -> None:
        log.info("waiting for the Lease")
        await self._lease.acquire()
        log.info("leading")
        metrics.LEADER.set(1)
        tasks = [asyncio.create_task(self._lease.hold()), asyncio.create_task(self._lead())]
        try:
            done, _ = await asyncio.wait(tasks, return_when="FIRST_COMPLETED")
            done.pop().result()
        finally:
            tasks[0].cancel()

    async def _lead(self) -> None:
        config, client = self._config, Client()
        authority = await persistently(
            "load the CA", lambda: Authority.load(client, config.namespace, config.name)
        )
        if await persistently("look for OpenShift", lambda: client.has_group(OPENSHIFT_API)):
            config = config.model_copy(update={"workers": config.workers.on_openshift()})
        cluster = Cluster(config, client, self._lease, authority)
        mirrors = (cluster.jobs, cluster.schedules, cluster.pods, cluster.nodes)
        watches = Watches(client, config.namespaces, mirrors)
        await persistently("list jobs, pods and nodes", watches.fill)
        server = MasterServer(authority.issue(MASTER_TLS_NAME))
        await server.start(f"[::]:{GRPC_PORT}")
        self._jobs = jobs = Jobs(cluster, server)
        REGISTRY.register(metrics.JobCollector(jobs.phases, jobs.unfinished))
        jobs.start()
        Schedules(cluster).start()
        loops = (watches.follow(), watches.prune(), sweep_strays(client, config.namespaces))
        tasks = [asyncio.create_task(loop) for loop in loops]
        done, _ = await asyncio.wait(tasks, return_when="FIRST_COMPLETED")
        done.pop().result()

    def _pulses(self) -> Iterator[tuple[str, float]]:
        yield "the Lease", self._lease.last_pass
        for driver in self._jobs.drivers() if self._jobs else ():
            yield f"the master of {driver.job.namespace}/{driver.job.name}", driver.last_pass
