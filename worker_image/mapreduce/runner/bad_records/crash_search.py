"""Finds the records that kill the process, after an attempt has died of one.

The paper runs a task twice more for each bad record. Here the task first makes its calls and writes
no output. Whenever its process dies, the agent starts another, which goes on from that record. So
one pass finds them all, and the real run, again in a new process, leaves them out.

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
from mapreduce.runner.calls.call import CallBlock, calls_of
from mapreduce.runner.slices.ordered_calls import OrderedCalls
from mapreduce.task_context import Progress


def search(
    ordered: OrderedCalls, notes: CrashNotes, blocks: Iterable[CallBlock], progress: Progress
) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    faulthandler.disable()
    marks, own, start = notes.marks, ordered.own, notes.marks.passed
    progress.how_far = lambda: (own.advances + counting.increments, 0.0)

    def is_left(block: CallBlock) -> bool:
        progress.tick()
        return bool(block.first + block.size >= start)

    calls = (call for call in calls_of(filter(is_left, blocks)) if call.number >= start)
    for _, together in groupby(calls, lambda call: min(call.number, marks.alone_until)):
        for call, _ in ordered.outcomes(together):
            marks.passed = call.number + call.size


def end_search(notes: CrashNotes) -> NoReturn:
    notes.marks.is_finished, notes.marks.state = True, ENDING
    raise InfrastructureError("the search for records that crash is over")
