"""A streaming step's reduce task."""

from collections.abc import Iterator
from itertools import chain

from mapreduce.output.part_sink import PartSink
from mapreduce.shuffle import MergedInput
from mapreduce.streaming.commands import Commands
from mapreduce.streaming.map_commands import write_printed
from mapreduce.streaming.python_functions import as_reducer
from mapreduce.streaming.shuffle_keys import keying
from mapreduce.task_context import TaskContext
from mapreduce.usercode.calling import Functions, UserFunction


def streaming_reducer(functions: Functions) -> UserFunction | None:
    """None when `reduce_lines` does the work."""
    chosen = functions.step.reducer
    if chosen is None or chosen.command or chosen.builtin == "identity":
        return None
    return as_reducer(keying(functions.step), functions.choose("reducer", chosen))


def reduce_lines(
    context: TaskContext, functions: Functions, merged: MergedInput, sink: PartSink
) -> None:
    step = functions.step
    assert step.reducer is not None
    commands, keys = Commands(context, step, functions.attempt), keying(step)
    settings = commands.settings
    if step.reducer.command is None:
        for data in keys.lines(merged, settings.output_separator.encode()):
            sink.add_lines(data)
        return
    lines: Iterator[bytes] = keys.lines(merged, settings.reduce_input_separator.encode())
    first = next(lines, b"")
    # Hadoop runs a reducer that has no input, and then heeds only its exit status.
    lines = chain([first], lines)
    for data in commands.run("reducer", step.reducer.command, lines, counted=bool(first)):
        if first:
            write_printed(sink, data, settings.reduce_output, settings)
