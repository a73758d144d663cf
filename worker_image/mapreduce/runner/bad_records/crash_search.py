"""Finds the records that kill the process, after an attempt has died of one.

The paper runs a task twice more for each bad record. Here the task first makes its calls and writes
no output. Whenever its process dies, the agent starts another, which goes on from that record. So
one pass finds them all, and the real run, again in a new process, leaves them out. A function that
is not stateless starts from the first record in each process, or it would lack its state.

A fork would be quicker than a new process, but the job's threads, connections and GPUs do not work
in one, and good records would fail.
"""

import faulthandler
import resource
from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from itertools import groupby
from typing import NoReturn

from mapreduce import counting
from mapreduce.errors import InfrastructureError
from mapreduce.runner.bad_records.crash_notes import CrashNotes
from mapreduce.runner.calls.call import Call, CallBlock, calls_of
from mapreduce.runner.calls.outcome import Outcome
from mapreduce.runner.slices.ordered_calls import OrderedCalls
from mapreduce.task_context import Progress


def search(
    ordered: OrderedCalls, notes: CrashNotes, blocks: Iterable[CallBlock], progress: Progress
) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    faulthandler.disable()
    marks, own = notes.marks, ordered.own
    start, passed = marks.kept if notes.is_stateless else 0, marks.passed
    edges = notes.edges_of_groups()
    progress.how_far = lambda: (own.advances + counting.increments, min(1.0, own.fraction))

    def is_left(block: CallBlock) -> bool:
        progress.tick()
        if is_done := block.first + block.size < start:
            own.fraction += block.size * block.share
        return not is_done

    def is_needed(call: Call) -> bool:
        """An earlier call rebuilds the function's state, or gives an outcome to keep."""
        is_unsearched = call.number >= passed or not notes.is_stateless
        if is_unsearched or (call.number >= start and notes.knows(call)):
            return True
        own.fraction += call.size * call.block.share
        return False

    def turn(call: Call) -> tuple[int, int] | None:
        """Only calls of one turn overlap. A batch with an edge inside it has one to itself."""
        if call.number < passed:
            return None
        return bisect_right(edges, call.number), bisect_left(edges, call.number + max(1, call.size))

    for current, calls in groupby(filter(is_needed, calls_of(filter(is_left, blocks))), turn):
        for call, outcome in ordered.outcomes(calls):
            marks.passed = max(passed, call.number + call.size)
            _skip_faults(call, outcome)
        if current is None:
            ordered.keep_now()
            marks.kept = passed
    ordered.keep_now()


def _skip_faults(call: Call, outcome: Outcome) -> None:
    """One too many fails the task here, so that a service that is down is not called on."""
    if outcome.halves:
        for half, its_outcome in zip(call.halves(), outcome.halves, strict=True):
            _skip_faults(half, its_outcome)
    elif outcome.fault is not None:
        call.block.skip(call.index, outcome.error or outcome.fault)


def end_search(notes: CrashNotes) -> NoReturn:
    notes.marks.is_finished = notes.marks.is_ending = True
    raise InfrastructureError("the search for records that crash is over")
