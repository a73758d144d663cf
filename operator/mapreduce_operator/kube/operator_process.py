"""One operator process: it stands by until it has the Lease, and then runs every job's master."""

import asyncio
import logging
import signal
from collections.abc import Iterator

from prometheus_client import REGISTRY

from mapreduce.protocol.channels import MASTER_TLS_NAME
from mapreduce_operator.kube import metrics
from mapreduce_operator.kube.abandoned_claim_pods import remove_abandoned_pods
from mapreduce_operator.kube.apiserver.async_client import AsyncClient
from mapreduce_operator.kube.apiserver.lease import Lease
from mapreduce_operator.kube.apiserver.watches import Watches
from mapreduce_operator.kube.background import keep_trying, until_one_ends
from mapreduce_operator.kube.certificates import Authority
from mapreduce_operator.kube.cluster import Cluster
from mapreduce_operator.kube.config import GRPC_PORT, OPENSHIFT_API, Config
from mapreduce_operator.kube.jobs.dispatcher import JobDispatcher
from mapreduce_operator.kube.probes import serve_probes
from mapreduce_operator.kube.schedules.controller import ScheduleDispatcher
from mapreduce_operator.service.grpc_server import MasterServer

log = logging.getLogger(__name__)


class OperatorProcess:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._lease = Lease(config)
        self._jobs: JobDispatcher | None = None
        self._stopping = asyncio.Event()

    async def run(self) -> int:
        """Returns the exit status. Nothing needs saving: workers repeat what a checkpoint lacks."""
        self._handle_signals()
        await serve_probes(self._last_turns)
        working = asyncio.create_task(self._stand_by_then_lead())
        waiting = asyncio.create_task(self._stopping.wait())
        await asyncio.wait([working, waiting], return_when="FIRST_COMPLETED")
        if working.done():
            error = working.exception()
            log.error("exiting: %s", error or "another replica holds the Lease", exc_info=error)
        working.cancel()
        if self._jobs:
            self._jobs.stop()
        await self._lease.release()
        return 0 if self._stopping.is_set() else 1

    async def _stand_by_then_lead(self) -> None:
        log.info("waiting for the Lease")
        await self._lease.acquire()
        log.info("leading")
        metrics.LEADER.set(1)
        renewing = asyncio.create_task(self._lease.hold())
        try:
            await until_one_ends(renewing, asyncio.create_task(self._lead()))
        finally:
            renewing.cancel()

    async def _lead(self) -> None:
        config, client = self._config, AsyncClient()
        authority = await keep_trying(
            "load the CA", lambda: Authority.load(client, config.namespace, config.name)
        )
        if await keep_trying("look for OpenShift", lambda: client.has_api(OPENSHIFT_API)):
            config = config.model_copy(update={"workers": config.workers.on_openshift()})
        cluster = Cluster(config, client, self._lease, authority)
        indexes = (cluster.jobs, cluster.schedules, cluster.pods, cluster.nodes)
        watches = Watches(client, config.namespaces, indexes)
        await keep_trying("list jobs, pods and nodes", watches.check_resources)
        tasks = await watches.start()
        self._handle_signals()  # kopf has just taken them.
        await until_one_ends(*tasks, asyncio.create_task(self._run_controllers(cluster, watches)))

    async def _run_controllers(self, cluster: Cluster, watches: Watches) -> None:
        await watches.filled.wait()
        server = MasterServer(cluster.authority.issue(MASTER_TLS_NAME))
        await server.start(f"[::]:{GRPC_PORT}")
        self._jobs = jobs = JobDispatcher(cluster, server)
        REGISTRY.register(metrics.JobCollector(jobs.phases, jobs.drivers))
        ScheduleDispatcher(cluster)
        await asyncio.gather(
            watches.find_missed_deletions(),
            remove_abandoned_pods(cluster.client, cluster.config.namespaces),
        )

    def _handle_signals(self) -> None:
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, self._stopping.set)

    def _last_turns(self) -> Iterator[tuple[str, float]]:
        yield "the Lease", self._lease.last_turn
        for driver in self._jobs.drivers() if self._jobs else ():
            yield f"the master of {driver.job.namespace}/{driver.job.name}", driver.last_turn
