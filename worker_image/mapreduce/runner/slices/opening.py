"""Sets up a task's `DividedCalls`: what its helpers are told, and which kept slices are its own."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from mapreduce.output.kept_slices import KeptSlices, slice_folder
from mapreduce.protocol.plan import Piece, Split
from mapreduce.runner.calls.call import Call, Crashes
from mapreduce.runner.calls.own_calls import OwnCalls
from mapreduce.runner.calls.policy import CallPolicy
from mapreduce.runner.slices.divided_calls import DividedCalls
from mapreduce.runner.slices.keeper import Keeper
from mapreduce.runner.slices.messages import CAPTURES, HelperSetup
from mapreduce.runner.slices.sampled_calls import SampledCalls, SampledKeeper, SamplingKeeper
from mapreduce.spec import Reducer
from mapreduce.task_context import TaskContext
from mapreduce.usercode.calling import Functions, UserFunction
from mapreduce.usercode.fingerprint import of_calls

if TYPE_CHECKING:
    from mapreduce.runner.bad_records.crash_search import CrashSearch


@dataclass(frozen=True)
class TaskFunction:
    """A mapper or reducer, as one task calls it."""

    context: TaskContext
    functions: Functions
    chosen: Reducer | None
    role: Literal["mapper", "reducer"]
    sink: Literal["shuffle", "part", "sample"]
    input_identity: object
    has_reader: bool = False
    """A `reader` is the user's code too, and need not give the same records twice."""
    split: Split | None = None
    """A map task's."""
    sampling: tuple[int, Callable[[Call], Piece]] | None = None
    """The input that is being sampled, and where each record was drawn."""

    @contextmanager
    def divided_calls(
        self,
        function: UserFunction,
        policy: CallPolicy,
        capture: Callable[[Any], Any],
        crashes: Crashes | None = None,
    ) -> Iterator[DividedCalls]:
        context, plan, explainer = self.context, self.context.plan, self.functions.explainer
        setup = None
        if self.chosen and self.functions.is_stateless(self.chosen):
            stage = plan.step, plan.round, plan.inputs, plan.previous_counters
            setup = HelperSetup(*stage, self.role, self.chosen.to_manifest(), self.sink)
        with (
            OwnCalls(function, policy, capture, explainer, context.attempt_folder, crashes) as own,
            DividedCalls(context, self.functions, own, setup, self._keeper()) as divided,
        ):
            yield divided

    def crash_search(self, function: UserFunction, policy: CallPolicy) -> "CrashSearch":
        from mapreduce.runner.bad_records.crash_search import CrashSearch
        from mapreduce.runner.slices.keeping_search import KeepingSearch

        if (keeper := self._keeper()) is None:
            return CrashSearch(function, policy)
        explainer, folder = self.functions.explainer, self.context.attempt_folder
        return KeepingSearch(function, policy, CAPTURES[self.sink], explainer, folder, keeper)

    def _keeper(self) -> Keeper | None:
        context, plan, job = self.context, self.context.plan, self.context.job_plan
        is_stateless = self.functions.is_stateless(self.chosen)
        if not (is_stateless and job and job.fingerprints) or context.record_filter:
            return None
        fingerprint = job.fingerprints[plan.step]
        code = (
            (fingerprint.map, fingerprint.reduce)
            if self.role == "reducer"
            else of_calls(fingerprint.map)
        )
        task = self.functions.attempt.index, plan.step, plan.round, plan.previous_counters
        slices = KeptSlices(slice_folder(context, code, task, self.sink, self.input_identity))

        def sampled(source: int) -> SampledCalls:
            return SampledCalls(
                KeptSlices(slice_folder(context, code, task[1:], "sampled", source)), plan
            )

        if self.sampling:
            return SamplingKeeper(slices, sampled(self.sampling[0]), self.sampling[1])
        if self.split and plan.boundaries and self.sink == "shuffle":
            return SampledKeeper(slices, sampled(self.split.input).of_split(self.split))
        return Keeper(slices, checks_arguments=self.has_reader)


def split_identity(context: TaskContext, split: Split) -> object:
    """An earlier step's files have new names whenever it runs again."""
    plan = context.plan
    pieces = [(plan.files[piece.file], piece.start, piece.end) for piece in split.pieces]
    return split.input, [(f.path, f.size, f.version, start, end) for f, start, end in pieces]
