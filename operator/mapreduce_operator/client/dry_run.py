"""Says what a run would take from the cache, and why it would run the rest. It writes nothing."""

from collections.abc import Iterator

from mapreduce.output.seal import as_input
from mapreduce.planning.plan_job import make_plan
from mapreduce.planning.plan_stage import StagePlanner
from mapreduce.planning.plan_with_cache import Forecast, forecast
from mapreduce.protocol.known_columns import KnownColumn
from mapreduce.protocol.plan import InputFile
from mapreduce.protocol.work import Counts, PlanJob, PlanStage
from mapreduce.storage import Storage
from mapreduce.task_context import TaskContext
from mapreduce_operator.api.manifest import Manifest
from mapreduce_operator.client.run_locally import RunSettings
from mapreduce_operator.client.units import counted, duration
from mapreduce_operator.client.validate import planning_here
from mapreduce_operator.local.request import NODE
from mapreduce_operator.master.counters import Totals
from mapreduce_operator.master.job_progress import JobProgress

_FilesAndColumns = tuple[list[InputFile], list[KnownColumn]]


def foresee(manifest: Manifest, settings: RunSettings) -> list[str]:
    """A line for each step, and for each round that is foreseen."""
    with planning_here(manifest, settings) as (request, context):
        spec = context.spec
        storage = Storage(request.mounts, NODE, stamps=bool(spec.cache))
        context.job_plan = make_plan(PlanJob(request.topology, [NODE]), context, storage)
        if not spec.cache:
            return [
                f"{name}: would run, because the job has no cache" for name in spec.step_names()
            ]
        return list(_Stages(context).lines())


class _Stages:
    def __init__(self, context: TaskContext) -> None:
        self._context, self._names = context, context.spec.step_names()
        self._outputs: dict[int, _FilesAndColumns] = {}
        self._input_is_known = True

    def lines(self) -> Iterator[str]:
        spec, progress = self._context.spec, JobProgress()
        while progress.step < len(self._names):
            step, self._input_is_known = progress.step, True
            work = PlanStage(step, progress.round, progress.previous_counters)
            planner = StagePlanner(progress.stage, work, self._context, self._output_of)
            foreseen = forecast(planner, self._context, input_is_known=self._input_is_known)
            stage = self._names[step] + (f", round {progress.round}" if progress.round else "")
            yield f"{stage}: {self._describe(foreseen, has_reducer=bool(planner.step.reducer))}"
            if (result := foreseen.result) is None:
                self._outputs.pop(step, None)
                progress.stage, progress.step, progress.round = progress.stage + 1, step + 1, 0
                continue
            totals = Totals(result.totals.counters)
            if progress.is_last_stage(spec, totals.counters):
                return
            files = as_input(self._names[step], "step://kept", result.pairs)
            self._outputs[step] = files, result.known_columns
            progress.seal(spec, totals)

    def _output_of(self, step: int, _before_round: int | None) -> _FilesAndColumns:
        self._input_is_known &= step in self._outputs
        return self._outputs.get(step, ([], []))

    def _describe(self, foreseen: Forecast, *, has_reducer: bool) -> str:
        if foreseen.result:
            counts = foreseen.result.totals.counts or Counts()
            seconds = (counts.spent_milliseconds + counts.saved_milliseconds) / 1000
            return f"would be reused whole, saving {duration(seconds)} of tasks' time"
        if not foreseen.reason:
            return "would run where its input turns out to have changed"
        if not foreseen.maps:
            return f"would run, because {foreseen.reason}"
        runs = f"{foreseen.maps - foreseen.kept_maps:,} of {counted(foreseen.maps, 'map task')}"
        return f"would run {runs}{' and then reduce' * has_reducer}, because {foreseen.reason}"
