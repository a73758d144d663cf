"""Runs any assignment, and turns whatever goes wrong into a failure that the master can act on."""

import traceback
from functools import partial

import msgspec
from msgspec.structs import replace

from mapreduce.errors import (
    DamagedMapOutputError,
    InfrastructureError,
    JobError,
    OutOfMemoryError,
    OutputOwnedError,
    UserCodeError,
)
from mapreduce.output.seal import abandon, seal
from mapreduce.planning.plan_job import plan_job
from mapreduce.planning.plan_stage import plan_stage
from mapreduce.protocol.intermediates import MapOutput, ReduceInput, TaskOutput
from mapreduce.protocol.settings import WorkerSettings
from mapreduce.protocol.work import (
    Abandon,
    Assignment,
    AttemptResult,
    Cause,
    Failure,
    JobIdentity,
    Map,
    PlanJob,
    PlanRanges,
    PlanStage,
    Reduce,
    Seal,
)
from mapreduce.shortages import describe_shortage
from mapreduce.task_context import TaskContext
from mapreduce.tasks.map_task import run_map
from mapreduce.tasks.reduce_task import run_reduce
from mapreduce.worker.measuring import measured

MESSAGE_LIMIT = 12_000


def run_task(
    assignment: Assignment, context: TaskContext, fetched: ReduceInput | None
) -> tuple[AttemptResult, MapOutput | None]:
    try:
        run = partial(_dispatch, assignment, context, fetched)
        has_records = isinstance(assignment.work, Map | Reduce)
        success, output = measured(run, assignment.attempt) if has_records else run()
    except Exception as error:
        return failure_from(error, context.settings), None
    if context.warnings:
        warnings = [*success.warnings, *sorted(context.warnings)]
        success = replace(success, warnings=[*dict.fromkeys(warnings)][:8])
    return success, output


def _dispatch(
    assignment: Assignment, context: TaskContext, fetched: ReduceInput | None
) -> TaskOutput:
    work, run = assignment.work, partial(_run, fetched=fetched)
    if isinstance(work, PlanRanges):
        from mapreduce.planning.plan_ranges import plan_ranges

        return plan_ranges(work, context, run), None
    if isinstance(work, Map) and context.plan.passes:
        from mapreduce.tasks.two_passes import TwoPassTask

        return TwoPassTask(assignment, context, run).run()
    return run(assignment, context)


def _run(assignment: Assignment, context: TaskContext, fetched: ReduceInput | None) -> TaskOutput:
    assert not isinstance(assignment.work, PlanRanges)
    if context.spec.cache and (result := _dispatch_with_cache(assignment, context, fetched)):
        return result
    match work := assignment.work:
        case Map():
            return run_map(assignment, context)
        case Reduce():
            assert fetched is not None
            return run_reduce(assignment, context, fetched), None
        case PlanJob():
            return plan_job(work, context), None
        case PlanStage():
            return plan_stage(assignment.attempt, work, context), None
        case Seal():
            return seal(assignment.attempt, work, context), None
        case Abandon():
            return abandon(work, context), None


def _dispatch_with_cache(
    assignment: Assignment, context: TaskContext, fetched: ReduceInput | None
) -> TaskOutput | None:
    # Imported late, so that other jobs load none of it.
    from mapreduce.cache.stages import seal_with_cache
    from mapreduce.cache.tasks import run_with_cache
    from mapreduce.planning.plan_with_cache import plan_with_cache

    match work := assignment.work:
        case Map() | Reduce():
            return run_with_cache(assignment, context, fetched)
        case PlanStage():
            return plan_with_cache(assignment.attempt, work, context), None
        case Seal():
            return seal_with_cache(assignment.attempt, work, context), None
    return None


def failure_from(error: Exception, settings: WorkerSettings) -> Failure:
    on_cluster = bool(settings.job.namespace)
    if shortage := describe_shortage(error, settings.scratch, on_cluster=on_cluster):
        return Failure(Cause.INFRASTRUCTURE, _sendable(shortage), shortage=True)
    message = _sendable(str(error))
    match error:
        case OutputOwnedError():
            owner = msgspec.json.decode(error.owner, type=JobIdentity)
            return Failure(Cause.OUTPUT_OWNED, message, owner=owner)
        case JobError():
            return Failure(Cause.FATAL, message)
        case UserCodeError():
            return Failure(Cause.EXCEPTION, message)
        case DamagedMapOutputError():
            return Failure(Cause.DAMAGED, message, damaged_map=error.map_index)
        case OutOfMemoryError():
            return Failure(Cause.INFRASTRUCTURE, message, out_of_memory=True)
        case InfrastructureError() | OSError():
            return Failure(Cause.INFRASTRUCTURE, message)
    return Failure(Cause.EXCEPTION, _sendable("".join(traceback.format_exception(error))))


def _sendable(text: str) -> str:
    text = text.encode(errors="backslashreplace").decode()
    half = MESSAGE_LIMIT // 2
    return text if len(text) <= MESSAGE_LIMIT else f"{text[:half]} […] {text[-half:]}"
