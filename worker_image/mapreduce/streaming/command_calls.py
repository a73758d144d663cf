"""A command as a task's mapper or reducer."""

from collections.abc import Iterator
from functools import partial
from itertools import chain

from mapreduce.formats.read.as_lines import count_lines
from mapreduce.formats.read.piece import OnBad
from mapreduce.output.part_sink import PartSink
from mapreduce.runner.bad_records.crash_notes import CrashNotes
from mapreduce.runner.bad_records.skipped import SkippedRecords
from mapreduce.runner.sinks import Sink
from mapreduce.runner.split_reader import SplitReader
from mapreduce.shuffle import MergedInput
from mapreduce.shuffle.loops import rejoin_lines
from mapreduce.spec.streaming import LineCut, Streaming
from mapreduce.streaming.commands import Commands
from mapreduce.streaming.line_shuffle import LineShuffle
from mapreduce.streaming.shuffle_keys import ByteKeys
from mapreduce.streaming.stateless_command import StatelessCommand


class CommandMapCalls:
    def __init__(
        self, commands: Commands, text: str, reader: SplitReader, stateless: StatelessCommand | None
    ) -> None:
        self.records, self._stateless = 0, stateless
        self._commands, self._text, self._reader = commands, text, reader

    def how_far(self) -> tuple[int, float]:
        return self.records, self._stateless.fraction if self._stateless else self._read()

    def _read(self) -> float:
        return self._reader.bytes_done / max(1, self._reader.bytes_total)

    def run(self, sink: Sink, skipped: SkippedRecords, crashes: CrashNotes | None) -> None:
        """Only records that cannot be read are skipped: a command does not say where it failed."""
        on_bad = skipped.add_unreadable if skipped.limit else None
        settings = self._commands.settings

        def write(data: bytes) -> None:
            if isinstance(sink, LineShuffle):
                sink.add_lines(data)
            else:
                assert isinstance(sink, PartSink)
                _write_printed(sink, data, settings.map_output, settings)

        if self._stateless:
            self._stateless.run(self._input(on_bad), self._read, write)
            return
        for data in self._commands.run("mapper", self._text, self._input(on_bad)):
            write(data)

    def find_crashes(self, skipped: SkippedRecords) -> CrashNotes | None:
        return None

    def close(self, sink: Sink) -> None:
        sink.end_records()

    def _input(self, on_bad: OnBad | None) -> Iterator[bytes]:
        for data in self._reader.lines(on_bad):
            self.records += count_lines(data)
            yield data


class CommandReduceCalls:
    """With no `text`, the lines are written as they are."""

    def __init__(
        self,
        commands: Commands,
        text: str | None,
        keys: ByteKeys,
        stateless: StatelessCommand | None,
    ) -> None:
        self._stateless = stateless
        self._commands, self._text, self._keys = commands, text, keys

    def how_far(self, merged: MergedInput) -> tuple[int, float]:
        advances, fraction = merged.how_far()
        return advances, self._stateless.fraction if self._stateless else fraction

    def run(
        self,
        merged: MergedInput,
        sink: PartSink,
        skipped: SkippedRecords,
        crashes: CrashNotes | None,
    ) -> None:
        settings = self._commands.settings
        if self._text is None:
            for data in self._keys.lines(merged, settings.output_separator.encode()):
                sink.add_lines(data)
            return
        lines = self._keys.lines(merged, joint := settings.reduce_input_separator.encode())
        if self._stateless:
            write = partial(_write_printed, sink, cut=settings.reduce_output, settings=settings)
            self._stateless.run(lines, lambda: merged.how_far()[1], write, joint)
            return
        first = next(lines, b"")
        # Hadoop runs a reducer that has no input, and then heeds only its exit status.
        lines = chain([first], lines)
        for data in self._commands.run("reducer", self._text, lines, counted=bool(first)):
            if first:
                _write_printed(sink, data, settings.reduce_output, settings)

    def find_crashes(self, merged: MergedInput, skipped: SkippedRecords) -> CrashNotes | None:
        return None


def _write_printed(sink: PartSink, data: bytes, cut: LineCut, settings: Streaming) -> None:
    joint = settings.output_separator.encode()
    sink.add_lines(rejoin_lines(data, cut.separator.encode(), cut.key_fields, joint))
