"""Sets up a task's `DividedCalls`: what its helpers are told, and which kept slices are its own."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from mapreduce.output.kept_slices import KeptSlices
from mapreduce.output.opening import output_folder
from mapreduce.protocol.plan import Split
from mapreduce.runner.calls.ordered_calls import OrderedCalls
from mapreduce.runner.slices.divided_calls import DividedCalls
from mapreduce.runner.slices.keeper import Keeper
from mapreduce.runner.slices.messages import HelperSetup
from mapreduce.spec import Reducer
from mapreduce.storage import Storage
from mapreduce.task_context import TaskContext
from mapreduce.usercode.calling import Functions
from mapreduce.usercode.digest import digest

_OUTCOME_VERSION = 1
"""Raise it when a packed `Outcome`, or the numbering of a task's calls, changes."""


@contextmanager
def divided_calls(
    context: TaskContext,
    functions: Functions,
    own: OrderedCalls,
    chosen: Reducer,
    *,
    role: Literal["mapper", "reducer"],
    sink: Literal["shuffle", "part", "sample"],
    input_identity: object,
    has_reader: bool = False,
) -> Iterator[DividedCalls]:
    """A `reader` is the user's code too, and need not give the same records twice."""
    plan, job, keeper = context.plan, context.job_plan, None
    setup = HelperSetup(
        plan.step, plan.round, plan.inputs, plan.previous_counters, role, chosen.to_manifest(), sink
    )
    if job and job.fingerprints and context.settings.writes_output and not context.record_filter:
        fingerprint = job.fingerprints[plan.step]
        code = fingerprint.map, fingerprint.reduce if role == "reducer" else None
        task = functions.attempt.index, plan.step, plan.round, plan.previous_counters
        made_by = _OUTCOME_VERSION, code, task, sink, own.policy.skips, input_identity
        output = output_folder(context, Storage(context.settings.mounts, context.node))
        keeper = Keeper(KeptSlices(output, digest(made_by)))
    with DividedCalls(context, functions, own, setup, keeper, checks_arguments=has_reader) as calls:
        yield calls


def split_identity(context: TaskContext, split: Split) -> object:
    """An earlier step's files have new names whenever it runs again."""
    plan = context.plan
    pieces = [(plan.files[piece.file], piece.start, piece.end) for piece in split.pieces]
    return split.input, [(f.path, f.size, f.version, start, end) for f, start, end in pieces]
