"""What a helper does: make the calls in another attempt's slices, and send back their outcomes."""

import dataclasses
import time
from collections import deque
from typing import Any

import msgspec

from mapreduce import counting, task
from mapreduce.errors import UserCodeError
from mapreduce.output.rewriting import Rewriter
from mapreduce.protocol.plan import StagePlan
from mapreduce.protocol.slices import Borrow, Slice
from mapreduce.protocol.work import AttemptId, TaskKind
from mapreduce.runner.calls.call import Call, CallBlock
from mapreduce.runner.calls.call_policy import CallPolicy
from mapreduce.runner.calls.outcome import Outcome
from mapreduce.runner.calls.own_calls import OwnCalls
from mapreduce.runner.slices.messages import (
    CAPTURES,
    PLACE,
    SLICE_SECONDS,
    CallReply,
    HelperSetup,
    LentCall,
    SliceReply,
)
from mapreduce.runner.slices.packing import LARGEST, pack_outcome, unpack_arguments
from mapreduce.spec import Mapper
from mapreduce.task_context import TaskContext
from mapreduce.tasks.choose_runner import runner_for
from mapreduce.usercode.calling import user_code
from mapreduce.usercode.exceptions import ErrorExplainer, ExplainedError
from mapreduce.usercode.shared_libraries import import_before_calls_overlap


def run_helper(attempt: AttemptId, context: TaskContext) -> None:
    exchange = context.slices
    assert exchange is not None
    if not (packed := exchange.borrow(Borrow()).setup):
        return
    if attempt.kind is TaskKind.SEAL:
        Rewriter(context, attempt.stage, packed).help(exchange)
        return
    setup = msgspec.msgpack.decode(packed, type=HelperSetup)
    # A helper reads no input, and sampling comes before the stage has a plan.
    plan = StagePlan(attempt.stage, setup.step, setup.round, setup.inputs, [], [], 0)
    plan = msgspec.structs.replace(plan, previous_counters=setup.previous_counters)
    context = dataclasses.replace(context, stage_plan=plan)
    chosen = Mapper.model_validate(setup.function)
    may_skip = bool(context.spec.faults.max_skipped_records and not chosen.command)
    skips = setup.sink == "sample" or may_skip
    with user_code(context, plan, attempt) as functions:
        explainer = functions.explainer
        function = runner_for(context, functions).to_help_with(setup.role, chosen)
        assert callable(function)
        policy = CallPolicy.of(chosen, is_async=functions.is_async(chosen), skips=skips)
        if not policy.is_inline:
            import_before_calls_overlap(context)
        folder = context.attempt_folder
        with OwnCalls(function, policy, CAPTURES[setup.sink], explainer, folder) as own:
            context.progress.how_far = lambda: (own.advances + counting.increments, 0.0)
            held = _HeldSlices(context, own, explainer, is_batch=chosen.batch_size is not None)
            stays = True
            while stays or held.slices:
                answered = held.work(waits=not stays)
                more = stays and held.has_room
                if answered or more:
                    reply = exchange.borrow(Borrow(answered, more))
                    stays = stays and reply.setup == packed and not held.has_failed
                    if reply.slice:
                        held.add(reply.slice, is_wanted=stays)
                stays = stays and not held.has_failed


class _LentBlock(CallBlock):
    """One lent call. Its place, and the skipping of it, are the task's business."""

    def __init__(self, lent: LentCall, is_batch: bool) -> None:
        self.path, self.size, self.is_batch = lent.path, lent.size, is_batch
        self._packed = lent.arguments

    def arguments(self, call: Call, again: bool) -> tuple[Any, ...]:
        arguments = unpack_arguments(self._packed)
        return (arguments[0].slice(call.index, call.size),) if self.is_batch else arguments

    def place(self, call: Call) -> str:
        return PLACE


@dataclasses.dataclass
class _HeldSlice:
    number: int
    unstarted: deque[LentCall]
    began: float = dataclasses.field(default_factory=time.monotonic)
    replies: list[CallReply] = dataclasses.field(default_factory=list)
    unfinished: int = 0
    size: int = 0


class _HeldSlices:
    def __init__(
        self, context: TaskContext, own: OwnCalls, explainer: ErrorExplainer, *, is_batch: bool
    ) -> None:
        self._context = context
        self.slices: list[_HeldSlice] = []
        self.has_failed = False
        self._own, self._explainer, self._is_batch = own, explainer, is_batch
        self._flying: dict[int, tuple[_HeldSlice, int]] = {}
        self._last_answer = time.monotonic()

    @property
    def has_room(self) -> bool:
        return self._own.has_room() and not any(held.unstarted for held in self.slices)

    def add(self, lent: Slice, *, is_wanted: bool) -> None:
        calls = msgspec.msgpack.decode(lent.data, type=list[LentCall]) if is_wanted else []
        self.slices.append(_HeldSlice(lent.number, deque(calls)))

    def work(self, *, waits: bool) -> list[Slice]:
        """Make or start some calls, and give the slices that are finished."""
        for held in self.slices:
            while held.unstarted and self._own.has_room() and self._may_go_on(held):
                self._start(held)
            if not self._may_go_on(held):
                held.unstarted.clear()
        # With room for more, it is the agent that is waited for.
        for call, outcome in self._own.finished(waits=waits or not self.has_room):
            self._finish(*self._flying.pop(id(call)), outcome)
        done = [held for held in self.slices if not (held.unstarted or held.unfinished)]
        if sum(held.size for held in done) > LARGEST:
            del done[1:]
        return list(map(self._answer, done))

    def _may_go_on(self, held: _HeldSlice) -> bool:
        """Calls may be far slower, or yield far more, than those by which the slice was cut."""
        is_late = time.monotonic() - held.began > 2 * SLICE_SECONDS or held.size > LARGEST
        return not (self.has_failed or (is_late and held.replies))

    def _start(self, held: _HeldSlice) -> None:
        block = _LentBlock(held.unstarted.popleft(), self._is_batch)
        call, index = Call(block, 0, block.size), len(held.replies)
        held.replies.append(CallReply())
        held.unfinished += 1
        if self._own.policy.is_inline:
            task.input_path = block.path
            self._finish(held, index, self._own.make(call))
        else:
            self._flying[id(call)] = held, index
            self._own.start(call)

    def _finish(self, held: _HeldSlice, index: int, outcome: Outcome | None) -> None:
        held.unfinished -= 1
        if outcome is None:
            return
        if outcome.is_fatal:
            assert outcome.error is not None
            self.has_failed = True
            # What is wrong with this worker, such as a full disk, is not the task's failure.
            error = self._explainer.explain(outcome.error, PLACE)
            if isinstance(error, UserCodeError | ExplainedError):
                ends_job = isinstance(error, ExplainedError)
                held.replies[index] = CallReply(error=str(error), ends_job=ends_job)
        elif data := pack_outcome(outcome, self._context, min(LARGEST, 2 * LARGEST - held.size)):
            held.size += len(data)
            held.replies[index] = CallReply(data)

    def _answer(self, held: _HeldSlice) -> Slice:
        self.slices.remove(held)
        since, self._last_answer = max(held.began, self._last_answer), time.monotonic()
        returned = SliceReply(held.replies, self._last_answer - since)
        return Slice(held.number, msgspec.msgpack.encode(returned))
