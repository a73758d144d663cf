"""The runner of a step that has a command. The step's other roles may still be Python functions."""

from typing import Literal

from mapreduce.protocol.plan import Split
from mapreduce.runner.interface import MapCalls, OpenMerge, ReduceCalls
from mapreduce.runner.python_runner import PythonRunner
from mapreduce.runner.slices.task_function import TaskFunction, split_identity
from mapreduce.runner.split_reader import SplitReader
from mapreduce.shuffle import KeyOrder
from mapreduce.shuffle.map_output import Partitioning
from mapreduce.shuffle.pair_journal import PairJournal
from mapreduce.spec import Reducer
from mapreduce.streaming.command_calls import CommandMapCalls, CommandReduceCalls
from mapreduce.streaming.commands import Commands
from mapreduce.streaming.line_shuffle import LineShuffle
from mapreduce.streaming.python_functions import as_reducer
from mapreduce.streaming.shuffle_keys import choose_partitioner, keying
from mapreduce.streaming.splits import as_commands_read, command_splits, hadoop_range
from mapreduce.streaming.stateless_command import StatelessCommand, as_function
from mapreduce.usercode.calling import UserFunction


class StreamingRunner(PythonRunner):
    adapt_input = staticmethod(as_commands_read)
    adapt_splits = staticmethod(command_splits)

    def map_calls(self, split: Split, reader: SplitReader) -> MapCalls:
        if text := self.step.mapper_command(reader.source):
            commands, chosen = self._commands(split), reader.source.mapper or self.step.mapper
            stateless = self._stateless(
                commands, chosen, "mapper", split_identity(self.context, split)
            )
            return CommandMapCalls(commands, text, reader, stateless)
        return super().map_calls(split, reader)

    def partitioning(self) -> tuple[KeyOrder, Partitioning]:
        keys = keying(self.step, choose_partitioner(self.functions, self.plan.boundaries))
        return keys.order, keys.partitioner

    def open_shuffle(self, split: Split, journal: PairJournal | None = None) -> LineShuffle:
        return LineShuffle(self.context, self.functions, self._commands(split), journal)

    def reduce_calls(self, merge_again: OpenMerge, input_digest: int) -> ReduceCalls:
        chosen, keys = self.step.reducer, keying(self.step)
        assert chosen is not None
        if chosen.command or chosen.builtin == "identity":
            commands, identity = self._commands(), (self.plan.partitions, input_digest)
            stateless = self._stateless(commands, chosen, "reducer", identity)
            return CommandReduceCalls(commands, chosen.command, keys, stateless)
        return super().reduce_calls(merge_again, input_digest)

    def reducer(self) -> UserFunction:
        return as_reducer(keying(self.step), super().reducer())

    def to_help_with(
        self, role: Literal["mapper", "reducer"], chosen: Reducer
    ) -> UserFunction | str:
        if chosen.command:
            return as_function(self.context, self._commands(), role, chosen.command)
        return super().to_help_with(role, chosen)

    def _stateless(
        self,
        commands: Commands,
        chosen: Reducer | None,
        role: Literal["mapper", "reducer"],
        identity: object,
    ) -> StatelessCommand | None:
        if not (chosen and chosen.command and chosen.stateless):
            return None
        # Where batches end follows from how the input was read, so their outcomes are checked.
        function = TaskFunction(
            self.context, self.functions, chosen, role, "part", identity, has_reader=True
        )
        return StatelessCommand(function, chosen.command, commands)

    def _commands(self, split: Split | None = None) -> Commands:
        commands = Commands(self.context, self.step, self.functions.attempt)
        for piece in split.pieces[:1] if split else ():
            file = self.plan.files[piece.file]
            start, end = piece.start, piece.end
            if commands.settings.hadoop_splits:
                start, end = hadoop_range(piece, file)
            commands.environment.set_input(file.name, start, end - start)
        return commands
