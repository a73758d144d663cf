"""Keeps a job's pods as its master demands, and tells the master what it sees of them."""

import asyncio
import itertools
import logging
import time
from collections.abc import Callable
from dataclasses import replace
from http import HTTPStatus

from mapreduce.spec import JobSpec
from mapreduce_operator.kube.apiserver.client import JOBS, ApiError, Json
from mapreduce_operator.kube.background import woken
from mapreduce_operator.kube.cluster import Cluster
from mapreduce_operator.kube.locality.discovery import Survey
from mapreduce_operator.kube.locality.pod_placement import (
    Ground,
    anchors,
    next_spots,
    one_node_warnings,
)
from mapreduce_operator.kube.podspec.template import full_template
from mapreduce_operator.kube.podspec.worker_pod import PodMaker
from mapreduce_operator.kube.workers.mount_failures import MountFailures
from mapreduce_operator.kube.workers.pod_creator import BATCH, Launcher
from mapreduce_operator.kube.workers.pod_status import WorkerPod
from mapreduce_operator.kube.workers.pod_tracker import PATIENCE, Muster
from mapreduce_operator.master.platform_messages import Demand, Observation, Obstacle

log = logging.getLogger(__name__)

_MOST_OBSTACLES = 4
_REFUSED = (HTTPStatus.BAD_REQUEST, HTTPStatus.FORBIDDEN, HTTPStatus.UNPROCESSABLE_ENTITY)


class Fleet:
    def __init__(
        self, cluster: Cluster, job: Json, spec: JobSpec, tell: Callable[[Observation, int], None]
    ) -> None:
        """`tell` gets each observation, and how many workers the job has by default."""
        self._cluster, self._tell = cluster, tell
        self._job = job["metadata"]["namespace"], job["metadata"]["uid"]
        config = cluster.config
        template = full_template(spec.workers, config.workers)
        self._pod_spec = template["spec"]
        identity = cluster.authority.identity_name(job["metadata"]["uid"])
        maker = PodMaker(job, spec, template, config.master_address, identity)
        self._launcher = Launcher(cluster, maker)
        self._survey = Survey(cluster, self._job[0], spec, self._pod_spec)
        self._muster = Muster(cluster.kubelets_heard)
        self._mount_failures = MountFailures(cluster.client)
        self._api_trouble: Obstacle | None = None
        self._may_state_count = True
        self.asked_count = spec.workers.count
        self.demand = Demand(epoch=0, count=0)
        self.had_workers = False
        self.wake = asyncio.Event()

    def notice(self, pod: WorkerPod) -> None:
        self.had_workers |= pod.running
        self._muster.note(pod, self.demand.dismissed, time.monotonic())
        self.wake.set()

    async def run(self) -> None:
        while True:
            try:
                await self._pass()
                self._api_trouble = None
            except ApiError as error:
                log.warning("cannot look after the pods of job %s/%s: %s", *self._job, error)
                self._api_trouble = Obstacle("ApiError", str(error))
                self._look()
                await asyncio.sleep(1)
            await woken(self.wake, None if self._is_at_rest() else 1)

    async def _pass(self) -> None:
        if not self.demand.epoch and self._survey.layout is None:
            # While the master stores its epoch, so that pods can follow at once.
            await asyncio.gather(self._survey.refresh(), self._launcher.ensure_identity())
        elif self._survey.topology is None or not self.demand.planned:
            await self._survey.refresh()
        ground = self._look()
        if not self.demand.epoch or not self._cluster.lease.certain:
            return
        # The first look may have changed the demand.
        ground = self._look()
        muster = self._muster
        unwanted = muster.spent + (muster.live if self.demand.count == 0 else [])
        if ground is not None and self.demand.count:
            unwanted += muster.misplaced(ground, anchors(ground, self._count))
        await asyncio.gather(
            self._grow(ground),
            *(
                self._cluster.remove_pod(pod)
                for pod in unwanted
                if pod.epoch <= self.demand.epoch and self._cluster.must_remove(pod)
            ),
        )
        muster.count(self._cluster.pods_of(*self._job), self.demand.dismissed, time.monotonic())
        slow = [pod for pod in muster.waiting if pod.acknowledged and not pod.trouble]
        await self._mount_failures.inquire([pod for pod in slow if muster.age(pod) >= PATIENCE])
        self._look()
        if self._count_is_unstated:
            await self._state_count()

    @property
    def _count_is_unstated(self) -> bool:
        """Until the plan, the default may yet grow with the nodes that hold input."""
        layout = self._survey.layout
        is_final = self.demand.planned or (layout and layout.settled and not layout.holdings)
        return bool(is_final) and self.asked_count is None and self._may_state_count

    async def _state_count(self) -> None:
        """The API server cannot read a job's `scale` subresource without it."""
        job = self._cluster.jobs.items.get(self._job[1])
        if job is None or "count" in job["spec"]["workers"]:
            return
        try:
            await self._cluster.client.scale(JOBS, job["metadata"], self._default_count)
        except ApiError as error:
            if error.code in _REFUSED:
                log.warning("cannot set workers.count of job %s/%s: %s", *self._job, error)
                self._may_state_count = False

    @property
    def _default_count(self) -> int:
        layout = self._survey.layout
        if layout and layout.single_pod_claims:
            return 1
        return max(self._cluster.config.workers.count, len(layout.holders) if layout else 0)

    @property
    def _count(self) -> int:
        return self.asked_count or self._default_count

    async def _grow(self, ground: Ground | None) -> None:
        if ground is None or not self.demand.count or self._refusal(ground):
            return
        anchored, live = anchors(ground, self._count), len(self._muster.live)
        missing = max(self._count - live, sum(not ground.pods[node] for node in anchored))
        # One pod goes ahead to bind a claim, or to learn which nodes have the blocks.
        seeks_blocks = self._survey.reads_hdfs and not self.demand.planned and not anchored
        if not ground.layout.settled or (seeks_blocks and self._count < len(ground.usable)):
            missing = 1 - live
        if missing <= 0:
            self._launcher.obstacle = None
        elif self._muster.backoff.allows(time.monotonic()):
            spots = list(itertools.islice(next_spots(ground, anchored), min(missing, BATCH)))
            await self._launcher.launch(self.demand.epoch, ground.layout, spots, self._count)

    def _look(self) -> Ground | None:
        cluster, muster, layout = self._cluster, self._muster, self._survey.layout
        muster.count(cluster.pods_of(*self._job), self.demand.dismissed, time.monotonic())
        nodes = cluster.nodes.items.values()
        present = [pod for pod in muster.live + muster.spent if pod.worker not in muster.endings]
        seen = Observation(
            topology=self._survey.topology,
            started=frozenset(pod.worker for pod in present if pod.running),
            starting=frozenset(pod.worker for pod in present if not pod.running),
            gone={name: pod.ending for name, pod in muster.endings.items()},
            evicted=frozenset(name for name, pod in muster.endings.items() if pod.evicted),
            zones={node.name: node.zone for node in nodes if node.zone},
        )
        obstacles = [*self._survey.obstacles, self._launcher.obstacle, self._api_trouble]
        ground = muster.ground(layout, nodes, self._pod_spec, self.demand) if layout else None
        if ground:
            obstacles += [*muster.obstacles(ground), *self._mount_failures.of(muster.waiting)]
            down = muster.down_nodes(ground, anchors(ground, self._count))
            seen = replace(seen, down_nodes=down, refusal=self._refusal(ground))
            seen = replace(seen, warnings=tuple(one_node_warnings(ground, self._count)))
        distinct = tuple(dict.fromkeys(filter(None, obstacles)))
        self._tell(replace(seen, obstacles=distinct[:_MOST_OBSTACLES]), self._default_count)
        return ground

    def _refusal(self, ground: Ground) -> Obstacle | None:
        if outdated := self._muster.outdated.get(self.demand.epoch):
            return outdated
        # Scaling a running job never fails it: it keeps the workers that it cannot do without.
        if self._launcher.refusal or self.demand.planned or not self.demand.epoch:
            return self._launcher.refusal
        layout, count = ground.layout, self._count
        if layout.single_pod_claims and count > 1:
            return Obstacle(
                "InvalidSpec",
                f"spec.workers.count is {count}, but the claim {layout.single_pod_claims[0]} is "
                "ReadWriteOncePod, which only one worker can mount",
            )
        if len(needed := anchors(ground, count)) > count:
            return Obstacle(
                "TooFewWorkers",
                f"spec.workers.count is {count}, but a worker is needed on each of {len(needed)} "
                f"nodes ({', '.join(sorted(needed)[:10])}) to reach "
                + ", ".join(holding.title for holding in layout.holdings),
            )
        return None

    def _is_at_rest(self) -> bool:
        """Whether only an event can give it something to do."""
        muster = self._muster
        if self._api_trouble or not self._cluster.lease.certain or muster.spent:
            return False
        if self._count_is_unstated:
            return False
        if self.demand.count == 0:
            return True
        complete = len(muster.live) >= self._count and self._survey.topology is not None
        return complete and not (
            muster.waiting or muster.backoff.pending or self._launcher.obstacle
        )
