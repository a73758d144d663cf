"""Sets up a task's `OrderedCalls`: what its helpers are told, and which kept slices are its own."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal

import msgspec

from mapreduce.output.kept_slices import KeptSlices, slice_folder
from mapreduce.protocol.plan import Split
from mapreduce.protocol.slices import MAX_HELPERS, Offer
from mapreduce.runner.bad_records.crash_notes import CrashNotes
from mapreduce.runner.bad_records.crash_search import end_search, search
from mapreduce.runner.calls.call import CallBlock
from mapreduce.runner.calls.call_policy import CallPolicy
from mapreduce.runner.calls.own_calls import OwnCalls
from mapreduce.runner.slices.messages import CAPTURES, HelperSetup
from mapreduce.runner.slices.ordered_calls import OrderedCalls
from mapreduce.runner.slices.sampled_calls import SampledCalls
from mapreduce.runner.slices.slice_keeping import SliceKeeper
from mapreduce.spec import Reducer
from mapreduce.task_context import TaskContext
from mapreduce.usercode.calling import Functions, UserFunction
from mapreduce.usercode.fingerprint import of_calls
from mapreduce.usercode.shared_libraries import import_before_calls_overlap

_SLOW_TO_MAKE = 0.05
_BYTES_FOR_A_HELPER = 16 << 10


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

    def choose(self, input_bytes: int) -> UserFunction | str:
        """While a stateless class is slow to make, idle slots are asked to make theirs."""
        exchange, helpers = self.context.slices, input_bytes // _BYTES_FOR_A_HELPER
        if not (exchange and helpers and self.chosen and self.chosen.stateless):
            return self.functions.choose(self.role, self.chosen)

        def ask() -> None:
            exchange.offer(Offer(msgspec.msgpack.encode(self._setup()), min(MAX_HELPERS, helpers)))
            self.context.has_asked_for_help = True

        asking = threading.Timer(_SLOW_TO_MAKE, ask)
        asking.start()
        try:
            return self.functions.choose(self.role, self.chosen)
        finally:
            asking.cancel()
            asking.join()

    @contextmanager
    def ordered_calls(
        self,
        function: UserFunction,
        policy: CallPolicy,
        capture: Callable[[Any], Any],
        crashes: CrashNotes | None = None,
    ) -> Iterator[OrderedCalls]:
        context, explainer = self.context, self.functions.explainer
        if not policy.is_inline:
            import_before_calls_overlap(context)
        with (
            OwnCalls(function, policy, capture, explainer, context.attempt_folder, crashes) as own,
            OrderedCalls(context, self.functions, own, self._setup(), self._keeper()) as ordered,
        ):
            yield ordered

    def find_crashes(
        self, function: UserFunction, policy: CallPolicy, blocks: Iterable[CallBlock], name: str
    ) -> CrashNotes:
        """It returns only in a process that comes after the search. `name` is the search's."""
        stateless = self.functions.is_stateless(self.chosen)
        notes = CrashNotes(self.context, name, policy, stateless=stateless, varies=self.has_reader)
        if notes.is_searching:
            with self.ordered_calls(function, policy, CAPTURES[self.sink], notes) as ordered:
                search(ordered, notes, () if notes.one_too_many else blocks, self.context.progress)
            end_search(notes)
        return notes

    def sampled_calls(self, input_index: int) -> SampledCalls | None:
        """Of the input that this mapper reads, if the stage samples its mappers."""
        plan, partitioner = self.context.plan, self.functions.step.partitioner
        is_sampled = partitioner and partitioner.builtin == "range" and not plan.passes
        if not (is_sampled and (made_by := self._made_by())):
            return None
        folder = slice_folder(self.context, made_by, "sampled", input_index, synced=False)
        return SampledCalls(self.context, folder)

    def _setup(self) -> HelperSetup | None:
        if not (self.chosen and self.functions.is_stateless(self.chosen)):
            return None
        plan = self.context.plan
        stage = plan.step, plan.round, plan.inputs, plan.previous_counters
        return HelperSetup(*stage, self.role, self.chosen.to_manifest(), self.sink)

    def _keeper(self) -> SliceKeeper | None:
        if not (made_by := self._made_by()):
            return None
        task = self.functions.attempt.index, self.sink, self.input_identity
        slices = KeptSlices(slice_folder(self.context, made_by, task))
        may_vary = self.has_reader or self.sink == "sample"
        return SliceKeeper(self.context, slices, checks_arguments=may_vary)

    def _made_by(self) -> object:
        """What decides a call's outcome, besides its record. None if calls are not to be kept."""
        context, plan, job = self.context, self.context.plan, self.context.job_plan
        is_stateless = self.functions.is_stateless(self.chosen)
        if not (is_stateless and job and job.fingerprints) or context.record_filter:
            return None
        known = job.fingerprints[plan.step]
        code = (known.map, known.reduce) if self.role == "reducer" else of_calls(known.map)
        return code, plan.step, plan.round, plan.previous_counters


def split_identity(context: TaskContext, split: Split) -> object:
    """An earlier step's files have new names whenever it runs again."""
    plan = context.plan
    pieces = [(plan.files[piece.file], piece.start, piece.end) for piece in split.pieces]
    return split.input, [(f.path, f.size, f.version, start, end) for f, start, end in pieces]
