"""Plans one round of one step: its splits, its number of partitions and its range boundaries."""

from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from mapreduce.output.seal import sealed_output
from mapreduce.planning.parquet_columns import parquet_columns
from mapreduce.planning.repeat_counter import unmentioned_counter
from mapreduce.planning.splitting import StageInput, default_partitions, make_splits, replicas_of
from mapreduce.protocol.known_columns import KnownColumn, merged
from mapreduce.protocol.plan import InputFile, StagePlan, pack
from mapreduce.protocol.work import AttemptId, Plan, PlanStage, ReplicaSet, StageOutline, Success
from mapreduce.spec import Input, Step
from mapreduce.spec.steps import round_steps
from mapreduce.storage import Storage
from mapreduce.task_context import TaskContext
from mapreduce.tasks.choose_runner import runner_class

OutputOfStep = Callable[[int, int | None], tuple[list[InputFile], list[KnownColumn]]]
"""Gives a step's files and known columns, of its last round or of the last before a given one."""


class StagePlanner:
    def __init__(
        self, stage: int, work: PlanStage, context: TaskContext, earlier: OutputOfStep | None = None
    ) -> None:
        assert context.job_plan is not None
        self._context, self._job_plan = context, context.job_plan
        self.step = step = Step.model_validate(context.job_plan.steps[work.step])
        self._storage = storage = Storage(context.settings.mounts, context.node, context.remote)
        sources = [source for _, owner, source in context.spec.all_inputs() if owner == work.step]
        self._runner = runner_class(step, sources)
        self.inputs, carried = _stage_inputs(
            work,
            partial(self._runner.adapt_input, step),
            context,
            earlier
            or (lambda read, last: sealed_output(context, storage, read, before_round=last)),
        )
        read = (parquet_columns(context, storage, stage, each) for each in self.inputs)
        self.unsplit = StagePlan(
            stage=stage,
            step=work.step,
            round=work.round,
            inputs=[each.source.to_manifest() for each in self.inputs],
            files=[file for each in self.inputs for file in each.files],
            splits=[],
            partitions=(step.partitions or default_partitions(self.inputs)) if step.reducer else 0,
            previous_counters=work.previous_counters,
            known_columns=merged(carried, *read),
        )
        by_range = step.partitioner is not None and step.partitioner.builtin == "range"
        self._needs_boundaries = by_range and self.unsplit.partitions > 1

    def split(self, *, stable: bool = False) -> StagePlan:
        usual = make_splits(self.inputs, self._storage, self._context.progress.tick, stable=stable)
        inputs = [(each.source, each.files) for each in self.inputs]
        return replace(self.unsplit, splits=self._runner.adapt_splits(self.step, inputs, usual))

    def with_boundaries(self, plan: StagePlan) -> StagePlan:
        """Or with two passes, if the mappers cannot be sampled."""
        if not self._needs_boundaries:
            return plan
        from mapreduce.planning.plan_ranges import passes_for
        from mapreduce.planning.sampling import sample_boundaries

        if passes := passes_for(self._context, plan):
            return replace(plan, passes=passes)
        return replace(plan, boundaries=sample_boundaries(self._context, plan))

    def packed(self, plan: StagePlan, not_reused: str = "") -> Plan:
        code, files = self._job_plan.code, self._job_plan.files
        is_first = plan.round == 0 and not plan.restored_receipts
        unknown = is_first and bool(unmentioned_counter(self._context, code, files, plan.step))
        return Plan(pack(plan), replace(_outline(plan, unknown), not_reused=not_reused))


def plan_stage(attempt: AttemptId, work: PlanStage, context: TaskContext) -> Success:
    planner = StagePlanner(attempt.stage, work, context)
    return Success(plan=planner.packed(planner.with_boundaries(planner.split())))


def _stage_inputs(
    work: PlanStage,
    adapt: Callable[[Input, list[InputFile]], Input],
    context: TaskContext,
    earlier: OutputOfStep,
) -> tuple[list[StageInput], list[KnownColumn]]:
    """The inputs, and the columns that are known from earlier steps."""
    assert context.job_plan is not None
    spec, names = context.spec, context.spec.step_names()
    inputs: list[StageInput] = []
    carried: list[KnownColumn] = []
    loop = round_steps(spec.steps, work.step)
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
            files, columns = earlier(read, before)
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
        map_pass=1 if plan.passes else 0,
    )
