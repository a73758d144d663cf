"""What tasks and planning ask of a runner, which knows how a step's code is run."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Literal, Protocol

from mapreduce.output.part_sink import PartSink
from mapreduce.protocol.plan import InputFile, Split
from mapreduce.runner.bad_records.crash_notes import CrashNotes
from mapreduce.runner.bad_records.skipped import SkippedRecords
from mapreduce.runner.sinks import ShuffleSink, Sink
from mapreduce.runner.split_reader import SplitReader
from mapreduce.shuffle import KeyOrder, MergedInput
from mapreduce.shuffle.map_output import Partitioning
from mapreduce.shuffle.pair_journal import PairJournal
from mapreduce.spec import Input, Reducer, Step
from mapreduce.task_context import TaskContext
from mapreduce.usercode.calling import Functions, UserFunction

InputWithFiles = tuple[Input, list[InputFile]]
OpenMerge = Callable[[], MergedInput]


class MapCalls(Protocol):
    """One pass of a mapper over the records of a split."""

    records: int

    def how_far(self) -> tuple[int, float]: ...

    def run(self, sink: Sink, skipped: SkippedRecords, crashes: CrashNotes | None) -> None: ...

    def find_crashes(self, skipped: SkippedRecords) -> CrashNotes | None:
        """Before `run`, which is given what it finds."""

    def close(self, sink: Sink) -> None: ...


class ReduceCalls(Protocol):
    """One pass of a reducer over the keys of a partition."""

    def how_far(self, merged: MergedInput) -> tuple[int, float]: ...

    def run(
        self,
        merged: MergedInput,
        sink: PartSink,
        skipped: SkippedRecords,
        crashes: CrashNotes | None,
    ) -> None: ...

    def find_crashes(self, merged: MergedInput, skipped: SkippedRecords) -> CrashNotes | None:
        """Before `run`, which is given what it finds."""


class Runner(ABC):
    """Serves one attempt. The static methods are for planning, which comes before any attempt."""

    def __init__(self, context: TaskContext, functions: Functions) -> None:
        self.context, self.functions = context, functions
        self.plan, self.step = context.plan, functions.step
        self.step_order = KeyOrder(self.step.group_by, self.step.order)

    @abstractmethod
    def map_calls(self, split: Split, reader: SplitReader) -> MapCalls: ...

    @abstractmethod
    def partitioning(self) -> tuple[KeyOrder, Partitioning]:
        """For keys as the shuffle holds them."""

    @abstractmethod
    def open_shuffle(self, split: Split, journal: PairJournal | None = None) -> ShuffleSink:
        """What it is given also goes to `journal`."""

    @abstractmethod
    def reducer(self) -> UserFunction | str:
        """What takes a group as the shuffle holds it, unless the reducer is a command."""

    @abstractmethod
    def reduce_calls(self, merge_again: OpenMerge, input_digest: int) -> ReduceCalls: ...

    @abstractmethod
    def to_help_with(
        self, role: Literal["mapper", "reducer"], chosen: Reducer
    ) -> UserFunction | str:
        """What a helper calls with the arguments in a slice."""

    @staticmethod
    def adapt_input(step: Step, source: Input, files: list[InputFile]) -> Input:
        return source

    @staticmethod
    def adapt_splits(
        step: Step, inputs: Sequence[InputWithFiles], usual: list[Split]
    ) -> list[Split]:
        return usual
