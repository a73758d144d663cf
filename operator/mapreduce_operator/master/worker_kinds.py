"""The kinds of worker that a job has: its own, and those of steps with other settings.

A worker's name holds its kind and size, so a new master and the platforms know them untold.
"""

import re

from mapreduce.spec import JobSpec, StepWorkers

WorkerKind = int
"""The number, from 1, of the first step with these settings."""
JOB_KIND: WorkerKind = 0
_LIMITS = dict.fromkeys(("count", "max", "maxMemory"))


def kinds_of_steps(spec: JobSpec) -> list[WorkerKind]:
    """A limit changes no worker, and neither does a field that repeats the job's."""
    job = spec.workers.to_manifest() | _LIMITS
    changes = []
    for step in spec.steps or []:
        own = step.workers.to_manifest() | _LIMITS if step.workers else {}
        changes.append({name: value for name, value in own.items() if value != job.get(name)})
    return [changes.index(each) + 1 if each else JOB_KIND for each in changes] or [JOB_KIND]


def settings_of(spec: JobSpec, kind: WorkerKind) -> StepWorkers:
    """What is laid over the job's `workers`."""
    # An edit may have removed the step of a worker that an interrupted local run had.
    steps = (spec.steps or [])[kind - 1 : kind] if kind != JOB_KIND else []
    return next((step.workers for step in steps if step.workers), StepWorkers())


def field_of(kind: WorkerKind) -> str:
    return "spec.workers" if kind == JOB_KIND else f"spec.steps[{kind - 1}].workers"


def worker_name(epoch: int, number: int, kind: WorkerKind, doublings: int = 0) -> str:
    size = f"-large{doublings}" if doublings else ""
    return f"{epoch}-{number}{size}" + ("" if kind == JOB_KIND else f"-step{kind}")


def doublings_of(worker: str) -> int:
    """How often its kind's memory was doubled to make it. 0 for an ordinary worker."""
    match = re.search(r"-large([0-9]+)", worker)
    return int(match[1]) if match else 0


def kind_of(worker: str) -> WorkerKind:
    match = re.search(r"-step([0-9]+)$", worker)
    return int(match[1]) if match else JOB_KIND
