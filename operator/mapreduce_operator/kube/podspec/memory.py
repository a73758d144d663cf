"""The memory that a pod template gives its worker, and the template of a larger worker."""

from mapreduce_operator.kube.apiserver.objects import Json
from mapreduce_operator.kube.podspec.template import amount, overlay, with_worker, worker_of
from mapreduce_operator.master.platform_messages import LargerWorkers, WorkerMemory


def memory_of(template: Json) -> WorkerMemory:
    worker = worker_of(template)
    limit = int(amount(worker, "limits", "memory"))
    return WorkerMemory(int(amount(worker, "requests", "memory")) or limit, limit)


def enlarged(template: Json, larger: LargerWorkers) -> Json:
    """The request keeps its share of the limit. A worker that had no limit gets `maxMemory`."""
    ordinary = memory_of(template)
    request, limit = larger.memory, larger.max_memory
    if ordinary.limit:
        request, limit = larger.memory * ordinary.request // ordinary.limit, larger.memory
    resources = {"requests": {"memory": str(request)}, "limits": {"memory": str(limit)}}
    changed: Json = overlay(template, with_worker({"resources": resources}))
    return changed
