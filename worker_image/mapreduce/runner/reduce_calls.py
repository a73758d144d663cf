"""Calls a Python reducer, or a builtin, on the keys of a partition."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

from mapreduce.errors import Fault
from mapreduce.output.part_sink import PairOrigin, PartSink, records_of
from mapreduce.runner.bad_records.skipped import SkippedRecords
from mapreduce.runner.calls.call import Crashes, calls_of
from mapreduce.runner.calls.ordered_calls import OrderedCalls
from mapreduce.runner.calls.policy import CallPolicy
from mapreduce.runner.calls.replay import Replay
from mapreduce.runner.group_blocks import GroupBlock, group_blocks, place_of_key
from mapreduce.runner.interface import Merge
from mapreduce.runner.slices.divided_reduce import DividedReduce
from mapreduce.runner.slices.opening import StatelessFunction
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
        merge_again: Merge,
        input_digest: int,
    ) -> None:
        self._functions, self._reducer, self._merge_again = functions, reducer, merge_again
        self._context = context
        chosen, skips = functions.step.reducer, bool(context.spec.faults.max_skipped_records)
        self.policy = CallPolicy.of(chosen, is_async=functions.is_async(chosen), skips=skips)
        self._chosen, self._input_digest = chosen, input_digest
        self._ordered: OrderedCalls | None = None
        self._divided: DividedReduce | None = None

    def position(self, merged: MergedInput) -> tuple[int, float]:
        steps, fraction = merged.position()
        if self._ordered is None:
            return steps, fraction
        is_direct = self._divided is not None and self._divided.is_direct
        steps += merged.group_count + self._ordered.steps + self._context.progress.ticks
        return steps, fraction if is_direct else self._ordered.fraction

    def run(
        self, merged: MergedInput, sink: PartSink, skipped: SkippedRecords, crashes: Crashes
    ) -> None:
        if not callable(self._reducer):
            self._run_builtin(merged, sink, skipped if self.policy.skips else None)
            return
        functions, is_stateless = self._functions, self._functions.is_stateless(self._chosen)
        if self.policy.is_plain and not is_stateless:
            sink.origin = PairOrigin(self._place_of_group)
            for keys, values in self._blocks(merged):
                sink.add_columns(keys, values, records_of(merged.origins()))
            return
        explainer, folder = functions.explainer, self._context.attempt_folder
        with ExitStack() as opened:
            self._ordered = ordered = opened.enter_context(
                OrderedCalls(self._reducer, self.policy, sink.capture, explainer, folder, crashes)
            )
            outcomes = ordered.outcomes
            if is_stateless:
                divided = opened.enter_context(self._stateless().divided_calls(ordered))
                outcomes = divided.outcomes
            if self.policy.is_plain:
                self._divided = DividedReduce(divided, functions, self._reducer, merged, sink)
                self._divided.run(partial(self.blocks, merged, skipped), self._place_of_group)
            else:
                replay = Replay(sink, functions, ordered.outcome_of_half, skips=self.policy.skips)
                replay.add_all(outcomes(calls_of(self.blocks(merged, skipped))))

    def find_crashes(self, merged: MergedInput, skipped: SkippedRecords) -> Crashes:
        from mapreduce.runner.bad_records.crash_search import CrashSearch

        if not callable(self._reducer):
            return {}
        is_stateless = self._functions.is_stateless(self._chosen)
        search = (self._stateless().crash_search if is_stateless else CrashSearch)(
            self._reducer, self.policy
        )
        return search.run(self.blocks(merged, skipped), self._context.progress)

    def blocks(
        self, merged: MergedInput, skipped: SkippedRecords, groups: Iterator[Any] | None = None
    ) -> Iterator[GroupBlock]:
        """The partition as blocks of calls."""
        with self._functions.explaining(lambda: "in the reducer"):
            folder, progress = self._context.attempt_folder, self._context.progress
            yield from group_blocks(merged, folder, self.policy.memory, progress, skipped, groups)

    def _stateless(self) -> StatelessFunction:
        """A map task that runs again may give other output, so slices name what they reduced."""
        assert self._chosen is not None
        identity = self._context.plan.partitions, self._input_digest
        return StatelessFunction(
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
