"""Plans a stage of a job that has a cache, or says beforehand what that plan would reuse."""

import dataclasses
from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from mapreduce.cache.entries import MapEntry, PairsEntry, PartEntry, StageResult
from mapreduce.cache.entry_keys import EntryKeys
from mapreduce.cache.folder import JobCache
from mapreduce.cache.stages import CachedStage
from mapreduce.cache.tasks import as_reused
from mapreduce.errors import JobError
from mapreduce.planning.plan_stage import StagePlanner
from mapreduce.protocol.work import AttemptId, PlanStage, Success, TaskKind
from mapreduce.task_context import TaskContext

ALWAYS_RUNS = "the step has `cache: false`"
_UNREACHABLE = "the cache cannot be reached"


def plan_with_cache(attempt: AttemptId, work: PlanStage, context: TaskContext) -> Success:
    planner = StagePlanner(attempt.stage, work, context)
    if isinstance(stage := _cached(planner, context), str):
        return Success(plan=planner.packed(planner.with_boundaries(planner.split()), stage))
    if stage.result and (receipts := stage.restore()):
        stage.note_use([])
        plan = replace(planner.unsplit, files=[], partitions=0, restored_receipts=receipts)
        return replace(as_reused(stage.result.totals), plan=planner.packed(plan))
    plan = replace(planner.split(stable=True), cache_key=stage.key)
    context = dataclasses.replace(context, stage_plan=plan)
    keys = list(map(EntryKeys(context).map_task, range(len(plan.splits))))
    stage.note_use([key for each in keys for key in each[: 1 + bool(plan.partitions)]])
    return Success(plan=planner.packed(planner.with_boundaries(plan), stage.reason()))


def _cached(planner: StagePlanner, context: TaskContext) -> CachedStage | str:
    """The text is why the stage does without the cache."""
    if planner.step.cache is False:
        return ALWAYS_RUNS
    if (cache := JobCache.of(context)) is None:
        return _UNREACHABLE
    context = dataclasses.replace(context, stage_plan=planner.unsplit)
    return CachedStage(cache, context, [each.files for each in planner.inputs])


class Forecast(NamedTuple):
    result: StageResult | None = None
    """Set if no task would run."""
    reason: str = ""
    maps: int = 0
    """0 if that is not known."""
    kept_maps: int = 0


def forecast(planner: StagePlanner, context: TaskContext, *, input_is_known: bool) -> Forecast:
    """It writes nothing, and reads no entry's chunks, so damage to those shows only in a run."""
    if isinstance(stage := _cached(planner, context), str):
        return Forecast(reason=stage)
    if not input_is_known:
        return Forecast(reason=stage.reason(with_input=False))
    cache, result = stage.cache, stage.result
    if result and all(cache.store.each(lambda part: cache.has(part[0], PartEntry), result.parts)):
        return Forecast(result)
    # To cut an earlier step's large part takes reading it, and it has not been restored.
    with suppress(JobError):
        plan = planner.split(stable=True)
        keys = EntryKeys(dataclasses.replace(context, stage_plan=plan))

        def is_kept(index: int) -> bool:
            task, pairs = keys.map_task(index)
            entry = (
                cache.about(task, MapEntry) or cache.about(pairs, PairsEntry)
                if plan.partitions
                else cache.about(task, PartEntry)
            )
            return (
                entry is not None
                and entry.read == keys.as_now(entry.read, TaskKind.MAP, index)
                and keys.holds(entry.success, entry.skipping, plan.splits[index])
            )

        tasks = range(len(plan.splits))
        return Forecast(None, stage.reason(), len(tasks), sum(cache.store.each(is_kept, tasks)))
    return Forecast(reason=stage.reason())
