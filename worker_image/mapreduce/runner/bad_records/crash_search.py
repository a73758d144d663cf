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
from collections.abc import Iterable
from itertools import groupby
from typing import NoReturn

from mapreduce import counting
from mapreduce.errors import InfrastructureError
from mapreduce.runner.bad_records.crash_marks import ENDING
from mapreduce.runner.bad_records.crash_notes import CrashNotes
from mapreduce.runner.calls.call import Call, CallBlock, calls_of
from mapreduce.runner.slices.ordered_calls import OrderedCalls
from mapreduce.task_context import Progress


def search(
    ordered: OrderedCalls, notes: CrashNotes, blocks: Iterable[CallBlock], progress: Progress
) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    faulthandler.disable()
    marks, own = notes.marks, ordered.own
    start, passed = marks.kept if notes.is_stateless else 0, marks.passed
    progress.how_far = lambda: (own.advances + counting.increments, 0.0)

    def is_left(block: CallBlock) -> bool:
        progress.tick()
        return bool(block.first + block.size >= start)

    def is_needed(call: Call) -> bool:
        """An earlier call rebuilds the function's state, or gives an outcome to keep."""
        if call.number >= passed or not notes.is_stateless:
            return True
        return call.number >= start and notes.knows(call)

    def turn(call: Call) -> int:
        return -1 if call.number < passed else min(call.number, max(passed, marks.alone_until))

    for number, calls in groupby(filter(is_needed, calls_of(filter(is_left, blocks))), turn):
        for call, _ in ordered.outcomes(calls):
            marks.passed = max(passed, call.number + call.size)
        if number < 0:
            ordered.keep_now()
            marks.kept = passed
    ordered.keep_now()


def end_search(notes: CrashNotes) -> NoReturn:
    notes.marks.is_finished, notes.marks.state = True, ENDING
    raise InfrastructureError("the search for records that crash is over")
