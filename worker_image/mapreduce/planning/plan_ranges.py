"""Which stages map first, and their range boundaries, from the keys that their map tasks gave.

Other stages map a sample of their records while they are planned, and hand those calls to the map
tasks. That takes a call which is the same wherever it is made. The choice follows from the manifest
and the code alone, since it decides where the boundaries fall.
"""

import dataclasses
import random
import shutil
from collections import Counter

from msgspec.structs import replace

from mapreduce.output.opening import output_folder
from mapreduce.planning.sampling import sample_size, spread_over
from mapreduce.protocol.known_columns import YieldedColumns
from mapreduce.protocol.plan import Passes, StagePlan, pack
from mapreduce.protocol.work import Assignment, AttemptId, Map, Plan, PlanRanges, Success, TaskKind
from mapreduce.runner.slices.task_function import split_identity
from mapreduce.shuffle.partitioning import boundaries_of_groups
from mapreduce.spec import Input
from mapreduce.task_context import TaskContext
from mapreduce.tasks.two_passes import KEPT_VERSION, MapTask, TwoPassTask
from mapreduce.usercode.calling import user_code
from mapreduce.usercode.digest import digest
from mapreduce.usercode.task_facts import TASK_ID

_FEWEST_POINTS = 1024
"""For each task, since one may hold nearly all of the keys."""


def passes_for(context: TaskContext, plan: StagePlan) -> Passes | None:
    """None if the stage's mappers can be sampled. Those whose work is in a cache must not be."""
    assert context.job_plan is not None
    known = context.job_plan.fingerprints
    context = dataclasses.replace(context, stage_plan=plan)
    # The first release stored no fingerprints, so its code may read anything.
    this_run = {TASK_ID: f"{context.settings.job.uid} {plan.stage}"}
    code = known[plan.step].map if known else this_run
    if not plan.cache_key and TASK_ID not in code and _has_plain_mappers(context):
        return None
    splits = [split_identity(context, split) for split in plan.splits]
    told = plan.step, plan.round, plan.previous_counters, plan.partitions, context.spec.params
    points = max(_FEWEST_POINTS, 2 * sample_size(plan.partitions) // (len(splits) or 1))
    return Passes(digest((KEPT_VERSION, code, told, splits)), points)


def _has_plain_mappers(context: TaskContext) -> bool:
    plan, sources = context.plan, list(map(Input.model_validate, context.plan.inputs))
    with user_code(context, plan, AttemptId(plan.stage, TaskKind.PLAN_STAGE, 0, 0)) as functions:
        mappers = filter(None, (source.mapper or functions.step.mapper for source in sources))
        return not (
            functions.step.has_command(sources)
            or any(source.reader for source in sources)
            or any(each.batch_size or functions.is_stateful(each) for each in mappers)
        )


def plan_ranges(work: PlanRanges, context: TaskContext, run_map: MapTask) -> Success:
    plan, counts = context.plan, Counter[bytes]()
    assert plan.passes is not None
    per_byte = sample_size(plan.partitions) / (work.intermediate_bytes or 1)
    folder = context.attempt_folder / "map"

    def task(index: int) -> TwoPassTask:
        attempt = AttemptId(plan.stage, TaskKind.MAP, index, 0)
        # Helpers would take this attempt's id for the task's.
        own = dataclasses.replace(
            context, attempt_folder=folder, slices=None, yielded=YieldedColumns()
        )
        return TwoPassTask(Assignment(attempt, Map(index)), own, run_map)

    store, tasks = output_folder(context).store, range(len(plan.splits))
    for index, kept in enumerate(store.each(lambda index: task(index).find(), tasks)):
        if kept is None:
            kept = task(index).make()
            shutil.rmtree(folder)
        keys = [fragment.group for fragment in kept.sample for _ in range(fragment.weight)]
        counts.update(spread_over(keys, kept.output.size * per_byte, random.Random(index)))
    boundaries = boundaries_of_groups(counts, plan.partitions)
    second = replace(plan, boundaries=boundaries, passes=replace(plan.passes, is_second=True))
    return Success(plan=Plan(pack(second)))
