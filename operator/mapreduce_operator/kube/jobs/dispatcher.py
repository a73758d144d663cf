"""Gives every job a task of its own, so that no job waits for another, and routes news to it."""

import asyncio
from collections.abc import Iterator

from mapreduce.protocol.work import JobIdentity
from mapreduce_operator.api.status import JobStatus
from mapreduce_operator.kube.apiserver.client import Json
from mapreduce_operator.kube.background import spawn
from mapreduce_operator.kube.cluster import Cluster
from mapreduce_operator.kube.jobs.lifecycle import Life
from mapreduce_operator.kube.jobs.status_writer import phase_of
from mapreduce_operator.kube.locality.nodes import Node
from mapreduce_operator.kube.workers.pod_status import WorkerPod
from mapreduce_operator.service.driver import JobDriver
from mapreduce_operator.service.grpc_server import MasterServer


class Jobs:
    def __init__(self, cluster: Cluster, server: MasterServer) -> None:
        self._cluster, self._server = cluster, server
        self._lives: dict[str, tuple[Life, asyncio.Task[None]]] = {}

    def start(self) -> None:
        """Once the mirrors are full."""
        self._cluster.jobs.listeners.append(self._on_job)
        self._cluster.pods.listeners.append(self._on_pod)
        self._cluster.nodes.listeners.append(self._on_node)
        for job in self._cluster.jobs.items.values():
            self._on_job(job, True)

    def stop(self) -> None:
        """Pods are left working, for the next leader."""
        self._cluster.jobs.listeners.remove(self._on_job)
        for _, task in self._lives.values():
            task.cancel()

    def drivers(self) -> list[JobDriver]:
        return [life.session.driver for life, _ in self._lives.values() if life.session]

    def unfinished(self) -> Iterator[tuple[JobIdentity, JobStatus]]:
        return ((driver.job, driver.status) for driver in self.drivers())

    def phases(self) -> Iterator[tuple[str, str]]:
        for job in self._cluster.jobs.items.values():
            yield job["metadata"]["namespace"], phase_of(job)

    def _on_job(self, job: Json, exists: bool) -> None:
        uid = job["metadata"]["uid"]
        if not exists or "deletionTimestamp" in job["metadata"]:
            if uid in self._lives:
                spawn(_end(*self._lives.pop(uid)))
        elif uid in self._lives:
            self._lives[uid][0].update(job)
        else:
            life = Life(self._cluster, self._server, job)
            self._lives[uid] = life, spawn(life.run())

    def _on_pod(self, pod: WorkerPod, _: bool) -> None:
        job = self._cluster.jobs.items.get(pod.job_uid)
        if pod.job_uid in self._lives and job and job["metadata"]["namespace"] == pod.namespace:
            life = self._lives[pod.job_uid][0]
            life.wake()
            if life.session and life.session.fleet:
                life.session.fleet.notice(pod)

    def _on_node(self, _: Node, __: bool) -> None:
        for life, _task in self._lives.values():
            life.wake()
            if life.session and life.session.fleet:
                life.session.fleet.wake.set()


async def _end(life: Life, running: asyncio.Task[None]) -> None:
    running.cancel()
    await asyncio.wait([running])
    await life.end()
