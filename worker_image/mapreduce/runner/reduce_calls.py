"""Calls a Python reducer, or a builtin, on the keys of a partition."""

import itertools
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from mapreduce.errors import Fault
from mapreduce.output.part_sink import PairOrigin, PartSink
from mapreduce.runner.bad_records.crash_notes import CrashNotes
from mapreduce.runner.bad_records.skipped import SkippedRecords
from mapreduce.runner.calls.call import calls_of
from mapreduce.runner.calls.call_policy import CallPolicy
from mapreduce.runner.calls.own_calls import OwnCalls
from mapreduce.runner.calls.replay import Replay
from mapreduce.runner.group_blocks import GroupBlock, group_blocks, place_of_key
from mapreduce.runner.interface import OpenMerge
from mapreduce.runner.slices.reduce_loop import ReduceLoop
from mapreduce.runner.slices.task_function import TaskFunction
from mapreduce.shuffle import MergedInput
from mapreduce.stopwatch import SHUFFLE, spent_on
from mapreduce.task_context import TaskContext
from mapreduce.usercode.calling import Functions, UserFunction


class PythonReduceCalls:
    def __init__(
        self,
        context: TaskContext,
        functions: Functions,
        reducer: UserFunction | str,
        merge_again: OpenMerge,
        input_digest: int,
    ) -> None:
        self._functions, self._reducer, self._merge_again = functions, reducer, merge_again
        self._context = context
        chosen, skips = functions.step.reducer, bool(context.spec.faults.max_skipped_records)
        self.policy = CallPolicy.of(chosen, is_async=functions.is_async(chosen), skips=skips)
        self._chosen, self._input_digest = chosen, input_digest
        self._own: OwnCalls | None = None
        self._loop: ReduceLoop | None = None

    def how_far(self, merged: MergedInput) -> tuple[int, float]:
        advances, fraction = merged.how_far()
        if self._own is None:
            return advances, fraction
        is_direct = self._loop is not None and self._loop.is_direct
        advances += merged.group_count + self._own.advances + self._context.progress.ticks
        return advances, fraction if is_direct else self._own.fraction

    def run(
        self,
        merged: MergedInput,
        sink: PartSink,
        skipped: SkippedRecords,
        crashes: CrashNotes | None,
    ) -> None:
        if not callable(self._reducer):
            self._run_builtin(merged, sink, skipped if self.policy.skips else None)
            return
        functions, reducer, policy = self._functions, self._reducer, self.policy
        with self._task_function().ordered_calls(reducer, policy, sink.capture, crashes) as ordered:
            self._own = ordered.own
            if policy.is_plain:
                self._loop = ReduceLoop(ordered, functions, reducer, merged, sink)
                self._loop.run(partial(self.blocks, merged, skipped), self._place_of_group)
            else:
                replay = Replay(sink, functions, ordered.own.outcome_of_half, skips=policy.skips)
                replay.add_all(ordered.outcomes(calls_of(self.blocks(merged, skipped))))

    def find_crashes(self, merged: MergedInput, skipped: SkippedRecords) -> CrashNotes | None:
        if not callable(self._reducer):
            return None
        blocks, name = self.blocks(merged, skipped), self._functions.attempt.task_name
        return self._task_function().find_crashes(self._reducer, self.policy, blocks, name)

    def blocks(
        self, merged: MergedInput, skipped: SkippedRecords, groups: Iterator[Any] | None = None
    ) -> Iterator[GroupBlock]:
        """The partition as blocks of calls."""
        with self._functions.explaining(lambda: "in the reducer"):
            folder, progress = self._context.attempt_folder, self._context.progress
            yield from group_blocks(merged, folder, self.policy.memory, progress, skipped, groups)

    def _task_function(self) -> TaskFunction:
        """A map task that runs again may give other output, so slices name what they reduced."""
        identity = self._context.plan.partitions, self._input_digest
        return TaskFunction(
            self._context, self._functions, self._chosen, "reducer", "part", identity
        )

    @spent_on(SHUFFLE)
    def _run_builtin(
        self, merged: MergedInput, sink: PartSink, skipped: SkippedRecords | None
    ) -> None:
        is_copy = self._reducer == "identity" and sink.is_only_text
        for keys, values in merged.copy_blocks(sink.add_text) if is_copy else self._blocks(merged):
            # Each pair of a builtin stands for itself, so it is skipped alone.
            sink.origin = PairOrigin(partial(place_of_key, keys))
            skip = None if skipped is None else partial(_skip_pair, skipped, keys, values)
            sink.add_columns(keys, values, skip=skip)

    def _blocks(self, merged: MergedInput) -> Iterator[tuple[Any, Any]]:
        """A generator, so that a failure to write a block is not put down to the current key."""
        with self._functions.explaining(lambda: place_of_key([merged.current_key], 0)):
            yield from merged.reduce_blocks(self._reducer)

    def _place_of_group(self, number: int) -> str:
        """Merges again, so that a task in which nothing fails need not keep its keys."""
        key, _ = next(itertools.islice(self._merge_again().groups(), number, None))
        return place_of_key([key], 0)


def _skip_pair(
    skipped: SkippedRecords, keys: Sequence[Any], values: Sequence[Any], index: int, fault: Fault
) -> None:
    skipped.add_key(keys[index], fault, [values[index]])
