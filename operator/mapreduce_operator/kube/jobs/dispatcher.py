"""Gives every job a controller, so that no job waits for another, and routes events to it."""

import asyncio
from collections.abc import Iterator

from mapreduce_operator.kube.apiserver.objects import Json
from mapreduce_operator.kube.background import spawn
from mapreduce_operator.kube.cluster import Cluster
from mapreduce_operator.kube.jobs.job_controller import JobController
from mapreduce_operator.kube.jobs.status_writer import phase_of
from mapreduce_operator.kube.locality.nodes import Node
from mapreduce_operator.kube.workers.pod_status import WorkerPod
from mapreduce_operator.service.driver import JobDriver
from mapreduce_operator.service.grpc_server import MasterServer


class JobDispatcher:
    def __init__(self, cluster: Cluster, server: MasterServer) -> None:
        """The indexes must be full."""
        self._cluster, self._server = cluster, server
        self._controllers: dict[str, tuple[JobController, asyncio.Task[None]]] = {}
        cluster.jobs.listeners.append(self._on_job)
        cluster.pods.listeners.append(self._on_pod)
        cluster.nodes.listeners.append(self._on_node)
        for job in self._cluster.jobs.all():
            self._on_job(job, True)

    def stop(self) -> None:
        """Pods are left working, for the next leader."""
        self._cluster.jobs.listeners.remove(self._on_job)
        for _, task in self._controllers.values():
            task.cancel()

    def drivers(self) -> list[JobDriver]:
        platforms = (controller.platform for controller, _ in self._controllers.values())
        return [platform.driver for platform in platforms if platform]

    def phases(self) -> Iterator[tuple[str, str]]:
        for job in self._cluster.jobs.all():
            yield job["metadata"]["namespace"], phase_of(job)

    def _on_job(self, job: Json, exists: bool) -> None:
        uid = job["metadata"]["uid"]
        if not exists or "deletionTimestamp" in job["metadata"]:
            if uid in self._controllers:
                spawn(_end(*self._controllers.pop(uid)))
        elif uid in self._controllers:
            self._controllers[uid][0].update(job)
        else:
            controller = JobController(self._cluster, self._server, job)
            self._controllers[uid] = controller, spawn(controller.run())

    def _on_pod(self, pod: WorkerPod, _: bool) -> None:
        controller, _task = self._controllers.get(pod.job_uid, (None, None))
        if controller and controller.identity.namespace == pod.namespace:
            controller.wake(pod)

    def _on_node(self, _: Node, __: bool) -> None:
        for controller, _task in self._controllers.values():
            controller.wake()


async def _end(controller: JobController, running: asyncio.Task[None]) -> None:
    if controller.platform:
        controller.platform.driver.dismiss_workers()
    running.cancel()
    await asyncio.wait([running])
    await controller.end()
