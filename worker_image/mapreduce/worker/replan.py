"""Plans an interrupted job anew, to learn what has changed. It touches no output.

This is a program of its own, so that it finds and imports the code exactly as a worker would.
"""

import os
import sys
from pathlib import Path

import msgspec
from msgspec import Struct

from mapreduce.planning.plan_job import make_plan
from mapreduce.protocol.plan import Fingerprint, JobPlan
from mapreduce.protocol.settings import WorkerSettings
from mapreduce.protocol.work import PlanJob
from mapreduce.spec import JobSpec
from mapreduce.storage import Storage
from mapreduce.task_context import TaskContext
from mapreduce.usercode.fingerprint import difference, with_fingerprints
from mapreduce.worker.run_task import failure_from


class ReplanRequest(Struct, frozen=True):
    settings: WorkerSettings
    work: PlanJob
    spec: str
    earlier_spec: str
    earlier_plan: JobPlan


class ReplanReply(Struct, frozen=True):
    plan: JobPlan
    changes: list[str | None]
    """For each step, what differs."""


def _answer(question: ReplanRequest) -> ReplanReply:
    settings, earlier, (node,) = question.settings, question.earlier_plan, question.work.live_nodes
    spec, earlier_spec = map(JobSpec.model_validate_json, (question.spec, question.earlier_spec))
    if spec.code and earlier_spec.code and spec.code.requirements == earlier_spec.code.requirements:
        # A release that has come out since must not cost the job its work.
        spec.code.requirements = earlier.code.requirements
    context = TaskContext.alone(settings, node, spec, "replan")
    storage = Storage(settings.mounts, node, stamps=bool(spec.cache))
    plan = make_plan(question.work, context, storage)
    pairs = zip(_fingerprints_of(earlier_spec, earlier), plan.fingerprints, strict=True)
    return ReplanReply(plan, [difference(old, new, output=True) for old, new in pairs])


def _fingerprints_of(spec: JobSpec, plan: JobPlan) -> list[Fingerprint | None]:
    """The first release's plan has none, but says all that they need if it holds all the code."""
    if not plan.fingerprints:
        plan = with_fingerprints(spec, plan)
        if plan.imports:
            return [None] * len(plan.steps)
    return list(plan.fingerprints)


if __name__ == "__main__":
    asked, answered = map(Path, sys.argv[1:])
    question = msgspec.msgpack.decode(asked.read_bytes(), type=ReplanRequest)
    try:
        result: ReplanReply | str = _answer(question)
    except Exception as error:
        result = failure_from(error, question.settings).message
    answered.write_bytes(msgspec.msgpack.encode(result))
    os._exit(0)  # The code may have started threads that never end.
