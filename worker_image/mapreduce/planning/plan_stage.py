"""Plans one round of one step: its splits, its number of partitions and its range boundaries."""

from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from mapreduce.output.seal import sealed_output
from mapreduce.planning.loop_counter import unmentioned_counter
from mapreduce.planning.parquet_columns import parquet_columns
from mapreduce.planning.splitting import StageInput, default_partitions, make_splits, replicas_of
from mapreduce.protocol.known_columns import KnownColumn, merged
from mapreduce.protocol.plan import InputFile, StagePlan, pack
from mapreduce.protocol.work import AttemptId, Plan, PlanStage, ReplicaSet, StageOutline, Success
from mapreduce.spec import Input, Step
from mapreduce.spec.steps import round_of
from mapreduce.storage import Storage
from mapreduce.task_context import TaskContext
from mapreduce.tasks.choose_runner import runner_class


def plan_stage(attempt: AttemptId, work: PlanStage, context: TaskContext) -> Success:
    assert context.job_plan is not None
    step = Step.model_validate(context.job_plan.steps[work.step])
    storage = Storage(context.settings.mounts, context.node, context.remote)
    sources = [source for _, owner, source in context.spec.all_inputs() if owner == work.step]
    runner = runner_class(step, sources)
    inputs, carried = _stage_inputs(work, partial(runner.adapt_input, step), context, storage)
    read = (parquet_columns(context, storage, attempt.stage, each) for each in inputs)
    splits = make_splits(inputs, storage, context.progress.tick)
    plan = StagePlan(
        stage=attempt.stage,
        step=work.step,
        round=work.round,
        inputs=[each.source.to_manifest() for each in inputs],
        files=[file for each in inputs for file in each.files],
        splits=runner.adapt_splits(step, [(each.source, each.files) for each in inputs], splits),
        partitions=(step.partitions or default_partitions(inputs)) if step.reducer else 0,
        previous_counters=work.previous_counters,
        known_columns=merged(carried, *read),
    )
    if step.partitioner and step.partitioner.builtin == "range" and plan.partitions > 1:
        from mapreduce.planning.sampling import sample_boundaries

        plan = replace(plan, boundaries=sample_boundaries(context, plan))
    code, files = context.job_plan.code, context.job_plan.files
    unknown = work.round == 0 and bool(unmentioned_counter(context, code, files, work.step))
    return Success(plan=Plan(pack(plan), _outline(plan, unknown)))


def _stage_inputs(
    work: PlanStage,
    adapt: Callable[[Input, list[InputFile]], Input],
    context: TaskContext,
    storage: Storage,
) -> tuple[list[StageInput], list[KnownColumn]]:
    """The inputs, and the columns that are known from earlier steps."""
    assert context.job_plan is not None
    spec, names = context.spec, context.spec.step_names()
    inputs: list[StageInput] = []
    carried: list[KnownColumn] = []
    loop = round_of(spec.steps, work.step)
    repeat = spec.steps[loop[-1]].repeat if spec.steps and work.round > 0 else None
    for field, step, source in spec.all_inputs():
        if step != work.step:
            continue
        if repeat and repeat.after and str(spec.locate(source.path)) == f"step://{repeat.after}":
            source = source.model_copy(update={"path": f"step://{names[loop[-1]]}"})
        elif repeat and not repeat.after and not inputs:
            # A mapper of the input's own reads the first round's records, not the step's output.
            source = Input(path=f"step://{names[step]}", split_size=source.split_size)
        location = spec.locate(source.path)
        if location.scheme == "step":
            read = names.index(location.authority)
            before = work.round if read == loop[-1] else None
            files, columns = sealed_output(context, storage, read, before_round=before)
            carried += columns
            source = source.model_copy(update={"format": "pairs", "compression": "none"})
        else:
            files = context.job_plan.inputs[field]
        inputs.append(StageInput(field, adapt(source, files), files))
    return inputs, carried


def _outline(plan: StagePlan, counter_is_unknown: bool) -> StageOutline:
    numbers: dict[ReplicaSet, int] = {}
    split_replicas = []
    for split in plan.splits:
        first = split.pieces[0] if split.pieces else None
        replicas = replicas_of(plan.files[first.file], first) if first else ReplicaSet()
        split_replicas.append(numbers.setdefault(replicas, len(numbers)))
    return StageOutline(
        partitions=plan.partitions,
        split_bytes=[sum(each.end - each.start for each in split.pieces) for split in plan.splits],
        split_replicas=split_replicas,
        replica_sets=list(numbers),
        counter_is_unknown=counter_is_unknown,
    )
