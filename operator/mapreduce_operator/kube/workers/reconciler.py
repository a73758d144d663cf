"""Keeps a job's pods as its master demands, and reports what it sees of them."""

import asyncio
import itertools
import logging
import time
from collections.abc import Callable
from dataclasses import replace

from mapreduce.spec import JobSpec
from mapreduce_operator.kube.apiserver.client import ApiError
from mapreduce_operator.kube.apiserver.objects import Json
from mapreduce_operator.kube.background import wait_and_clear
from mapreduce_operator.kube.cluster import Cluster
from mapreduce_operator.kube.locality.data_locality import DataLocality, used_by
from mapreduce_operator.kube.locality.discovery import DataDiscovery
from mapreduce_operator.kube.locality.pod_placement import (
    JobNodes,
    one_node_warnings,
    required_nodes,
)
from mapreduce_operator.kube.podspec.template import full_template, spec_for
from mapreduce_operator.kube.podspec.worker_pod import PodBuilder
from mapreduce_operator.kube.workers.mount_failures import MountFailures
from mapreduce_operator.kube.workers.pod_creator import PodCreator, pods_to_create
from mapreduce_operator.kube.workers.pod_status import WorkerPod
from mapreduce_operator.kube.workers.pod_tracker import GRACE_SECONDS, PodTracker
from mapreduce_operator.master.platform_messages import Demand, Observation, Obstacle
from mapreduce_operator.master.worker_kinds import JOB_KIND, WorkerKind, kind_of, kinds_of_steps

log = logging.getLogger(__name__)

_MOST_OBSTACLES = 4


class WorkerReconciler:
    def __init__(
        self,
        cluster: Cluster,
        job: Json,
        spec: JobSpec,
        report: Callable[[Observation], None],
        set_default_count: Callable[[int], None],
    ) -> None:
        self._cluster, self._spec = cluster, spec
        self._report, self._set_default_count = report, set_default_count
        self._job = job["metadata"]["namespace"], job["metadata"]["uid"]
        config = cluster.config
        identity = cluster.authority.identity_name(job["metadata"]["uid"])
        self._kinds = kinds_of_steps(spec)
        self._creators: dict[WorkerKind, PodCreator] = {}
        for kind in {JOB_KIND, *self._kinds}:
            own = spec_for(spec, kind)
            template = full_template(own.workers, config.workers)
            builder = PodBuilder(job, own, template, config.master_address, identity)
            self._creators[kind] = PodCreator(cluster, builder, kind)
        self._discovery = DataDiscovery(
            cluster, self._job[0], spec, self._creators[JOB_KIND].pod_spec
        )
        self._tracker = PodTracker(cluster.kubelets_heard)
        self._mount_failures = MountFailures(cluster.client)
        self._api_obstacle: Obstacle | None = None
        self.asked = spec.workers
        self.demand = Demand(epoch=0, count=0)
        self.had_workers = False
        self.wake = asyncio.Event()

    def follow(self, demand: Demand) -> None:
        if demand.kind != self.demand.kind:
            self._tracker.forget_full_nodes()
        self.demand, self._tracker.asked_to_leave = demand, demand.leaving
        self._tracker.kind_can_start = demand.kind_can_start
        self.wake.set()

    @property
    def _creator(self) -> PodCreator:
        return self._creators[self.demand.kind]

    @property
    def _locality(self) -> DataLocality | None:
        locality, kind = self._discovery.locality, self.demand.kind
        if locality is None or kind == JOB_KIND:
            return locality
        steps = [step for step, each in enumerate(self._kinds) if each == kind]
        return used_by(steps, self._spec, locality)

    def observe(self, pod: WorkerPod) -> None:
        self.had_workers |= pod.running
        self._tracker.observe(pod, self.demand.dismissed, time.monotonic())

    async def run(self) -> None:
        while True:
            try:
                await self._reconcile()
                self._api_obstacle = None
            except ApiError as error:
                log.warning("cannot look after the pods of job %s/%s: %s", *self._job, error)
                self._api_obstacle = Obstacle("ApiError", str(error))
                self._report_pods()
                await asyncio.sleep(1)
            await wait_and_clear(self.wake, None if self._is_idle() else 1)

    async def _reconcile(self) -> None:
        if not self.demand.epoch and self._discovery.locality is None:
            # While the master stores its epoch, so that pods can follow at once.
            await asyncio.gather(self._discovery.refresh(), self._creator.ensure_identity())
        elif self._discovery.topology is None or not self.demand.planned:
            await self._discovery.refresh()
        nodes = self._report_pods()
        if not self.demand.epoch or not self._cluster.lease.certain:
            return
        # The first report may have changed the demand.
        nodes = self._report_pods()
        tracker = self._tracker
        suspended = set() if self.demand.count else {*tracker.live, *tracker.leaving}
        unwanted = [*tracker.unwanted, *suspended]
        if nodes is not None and self.demand.count:
            required = required_nodes(nodes, self._count)
            surplus = tracker.surplus(self._counts, nodes, required)
            # A pod is moved only if there is room for the one that replaces it.
            moves = max(0, self._room(required) - (+tracker.missing(self._counts)).total())
            unwanted += surplus or itertools.islice(tracker.misplaced(nodes, required), moves)
        await asyncio.gather(
            self._create_missing(nodes),
            *(
                self._cluster.remove_pod(pod, may_hand_over=pod in suspended)
                for pod in unwanted
                if pod.epoch <= self.demand.epoch
            ),
        )
        tracker.update(
            self._cluster.pods.owned_by(*self._job), self.demand.dismissed, time.monotonic()
        )
        slow = [pod for pod in tracker.waiting if pod.acknowledged and not pod.start_error]
        await self._mount_failures.refresh(
            [pod for pod in slow if tracker.age(pod) >= GRACE_SECONDS]
        )
        self._report_pods()

    @property
    def _default_count(self) -> int:
        locality = self._discovery.locality
        if locality and locality.single_pod_claims:
            return 1
        data_nodes = locality.data_nodes if locality else ()
        return max(self._cluster.config.workers.count, len(data_nodes))

    @property
    def _count(self) -> int:
        return self.demand.count or self._first_count

    @property
    def _counts(self) -> dict[int, int]:
        return {0: self._count} | {each.doublings: each.count for each in self.demand.larger}

    @property
    def _first_count(self) -> int:
        return self.asked.count or min(self._default_count, self.asked.max or self._default_count)

    def _room(self, required: list[str]) -> int:
        wanted = max(sum(self._counts.values()), len(required))
        return self._tracker.room(wanted, self.demand.kind)

    async def _create_missing(self, nodes: JobNodes | None) -> None:
        if nodes is None or not self.demand.count or self._refusal(nodes):
            return
        # Those of the step before are on their way out, and may hold the room or the quota.
        if any(kind_of(pod.worker) != self.demand.kind for pod in self._tracker.live):
            return
        pods = pods_to_create(
            nodes, self._tracker.missing(self._counts), self._count, self.demand.larger
        )
        # One pod goes ahead to bind a claim, or to learn which nodes have the blocks.
        required = required_nodes(nodes, self._count)
        seeks_hdfs = self._discovery.reads_hdfs and not self.demand.planned and not required
        if not nodes.locality.claims_bound or (seeks_hdfs and self._count < len(nodes.usable)):
            pods = [pod for pod in pods if pod[1]] if self._tracker.live else pods[:1]
        if not pods:
            self._creator.obstacle = None
        elif self._tracker.backoff.allows(time.monotonic()) and (
            pods := pods[: self._room(required)]
        ):
            await self._creator.create(self.demand.epoch, nodes.locality, pods, self._count)

    def _report_pods(self) -> JobNodes | None:
        self._set_default_count(self._default_count)
        cluster, tracker, locality = self._cluster, self._tracker, self._locality
        kind = self.demand.kind
        tracker.update(cluster.pods.owned_by(*self._job), self.demand.dismissed, time.monotonic())
        all_nodes = cluster.nodes.all()
        pods = tracker.live + tracker.leaving + tracker.unwanted
        present = [pod for pod in pods if pod.worker not in tracker.endings]
        known = (*pods, *tracker.endings.values())
        seen = Observation(
            topology=self._discovery.topology,
            started=frozenset(pod.worker for pod in present if pod.running),
            starting=frozenset(pod.worker for pod in present if not pod.running),
            queued=tracker.queued,
            unschedulable=frozenset(pod.worker for pod in tracker.unschedulable()),
            default_max=cluster.config.workers.max,
            one_worker_only=bool(locality and locality.single_pod_claims),
            gone={name: pod.ending for name, pod in tracker.endings.items()},
            evicted=frozenset(name for name, pod in tracker.endings.items() if pod.evicted),
            overused=frozenset(name for name, pod in tracker.endings.items() if pod.overused),
            leaving=frozenset(pod.worker for pod in known if pod.has_notice),
            out_of_memory=frozenset(n for n, pod in tracker.endings.items() if pod.out_of_memory),
            memory={each: creator.memory for each, creator in self._creators.items()},
            zones={node.name: node.zone for node in all_nodes if node.zone},
        )
        obstacles = [*self._discovery.obstacles, self._creator.obstacle, self._api_obstacle]
        nodes = None
        if locality:
            nodes = tracker.job_nodes(locality, all_nodes, self._creator.pod_spec, self.demand)
            obstacles += [*tracker.obstacles(nodes), *self._mount_failures.of(tracker.waiting)]
            down = tracker.down_nodes(nodes, required_nodes(nodes, self._count))
            seen = replace(seen, down_nodes=down, refusal=self._refusal(nodes))
            seen = replace(seen, warnings=tuple(one_node_warnings(nodes, self._count)))
        distinct = tuple(dict.fromkeys(filter(None, obstacles)))
        self._report(replace(seen, obstacles=distinct[:_MOST_OBSTACLES]))
        # What was reported may have made the master want another kind.
        return nodes if self.demand.kind == kind else None

    def _refusal(self, nodes: JobNodes) -> Obstacle | None:
        if outdated := self._tracker.outdated.get(self.demand.epoch):
            return outdated
        # Scaling a running job never fails it: it keeps the workers that it cannot do without.
        if self._creator.refusal or self.demand.planned or not self.demand.epoch:
            return self._creator.refusal
        locality, count = nodes.locality, self._first_count
        counts = {"workers": count} | {
            f"steps[{index}].workers": step.workers.count
            for index, step in enumerate(self._spec.steps or [])
            if step.workers and step.workers.count
        }
        for field, asked in counts.items():
            if locality.single_pod_claims and asked > 1:
                return Obstacle(
                    "InvalidSpec",
                    f"spec.{field}.count is {asked}, but the claim "
                    f"{locality.single_pod_claims[0]} is ReadWriteOncePod, which only one worker "
                    "can mount",
                )
        if len(needed := required_nodes(nodes, count)) > count:
            field = "spec.workers.count" if self.asked.count else "spec.workers.max"
            return Obstacle(
                "TooFewWorkers",
                f"{field} is {count}, but a worker is needed on each of {len(needed)} "
                f"nodes ({', '.join(sorted(needed)[:10])}) to reach "
                + ", ".join(each.title for each in locality.local_data),
            )
        return None

    def _is_idle(self) -> bool:
        """Whether only an event can give it something to do."""
        tracker = self._tracker
        if self._api_obstacle or not self._cluster.lease.certain or tracker.unwanted:
            return False
        if self.demand.count == 0:
            return True
        complete = not +tracker.missing(self._counts) and self._discovery.topology is not None
        return complete and not (
            tracker.waiting or tracker.backoff.pending or self._creator.obstacle
        )
