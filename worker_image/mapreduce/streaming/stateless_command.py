"""A stateless command is run once for each batch of its lines, and each of those is a call."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, Literal

from mapreduce import counting, task
from mapreduce.errors import JobError
from mapreduce.output.side_output import side_output
from mapreduce.runner.calls.call import Call, CallBlock, calls_of
from mapreduce.runner.calls.call_policy import CallPolicy
from mapreduce.runner.calls.outcome import Outcome
from mapreduce.runner.calls.own_calls import OwnCalls
from mapreduce.runner.calls.spilled_blocks import SpilledBlocks
from mapreduce.runner.slices.task_function import TaskFunction
from mapreduce.shuffle.portable.stream import Values
from mapreduce.streaming.commands import Commands, whole_lines
from mapreduce.task_context import TaskContext
from mapreduce.usercode.calling import UserFunction
from mapreduce.values import capture

_CALLS = 128
"""For each task. Fewer would lose more than a hundredth of it to a failure."""
_BATCH_BYTES = 1 << 20


def as_function(
    context: TaskContext, commands: Commands, role: Literal["mapper", "reducer"], text: str
) -> UserFunction:
    def run(variables: dict[str, object], blocks: Iterable[bytes]) -> Iterator[tuple[int, bytes]]:
        commands.environment.adopt(task.input_path or "", variables)
        for printed in commands.run(role, text, blocks):
            yield 0, printed
        for name in side_output(context):
            raise JobError(
                f"a stateless command wrote {name} in $mapreduce_task_output_dir, "
                "where its other processes would not find it: remove `stateless`"
            )

    return run


class _CallInput(CallBlock):
    """The input of one call. A key may be too large for the memory."""

    size = 1

    def __init__(self, role: str, variables: dict[str, object], blocks: SpilledBlocks) -> None:
        self._role, self._variables, self.blocks = role, variables, blocks
        self.bytes = 0

    def arguments(self, call: Call, again: bool) -> tuple[Any, ...]:
        return self._variables, Values(data for (data,) in self.blocks)

    def place(self, call: Call) -> str:
        return f"in the {self._role}" + (f", on {self.path}" if self.path else "")


class StatelessCommand:
    def __init__(self, function: TaskFunction, text: str, commands: Commands) -> None:
        self._function, self._text, self._commands = function, text, commands
        self._own: OwnCalls | None = None

    @property
    def fraction(self) -> float:
        return min(1.0, self._own.fraction) if self._own else 0.0

    def run(
        self,
        blocks: Iterable[bytes],
        done: Callable[[], float],
        write: Callable[[bytes], None],
        joint: bytes | None = None,
    ) -> None:
        """Writes what one process would print. Lines that agree up to `joint` stay together."""
        role = self._function.role
        run = as_function(self._function.context, self._commands, role, self._text)
        with self._function.ordered_calls(run, CallPolicy(), capture) as ordered:
            self._own = ordered.own
            outcomes = ordered.outcomes(calls_of(self._batches(blocks, done, joint)))
            for data in whole_lines(_printed(outcomes), f"the {role}"):
                write(data)

    def _batches(
        self, blocks: Iterable[bytes], done: Callable[[], float], joint: bytes | None
    ) -> Iterator[_CallInput]:
        environment, context = self._commands.environment, self._function.context
        path, variables = environment.input_path or None, environment.to_adopt()

        def begin(number: int) -> _CallInput:
            held = SpilledBlocks(context.attempt_folder, 2 * _BATCH_BYTES)
            lines = _CallInput(self._function.role, variables, held)
            lines.first, lines.path = number, path
            return lines

        batch, seen, last = begin(0), 0, b""
        for data in filter(None, blocks):
            seen += len(data)
            total = seen / max(done(), 1e-9)
            most, start = min(_BATCH_BYTES, int(total / _CALLS) + 1), 0
            while start < len(data):
                end = _next_cut(data, start + max(0, most - batch.bytes), last, joint)
                if end > start:
                    batch.blocks.append([data[start:end]])
                    batch.bytes += end - start
                    batch.share, batch.weight = batch.bytes / total, min(batch.bytes, _BATCH_BYTES)
                if (start := end) < len(data):
                    yield batch
                    batch = begin(batch.first + 1)
            last = _line_before(data, len(data))
        if batch.bytes:
            yield batch


def _printed(outcomes: Iterable[tuple[Call, Outcome]]) -> Iterator[bytes]:
    for _, outcome in outcomes:
        counting.add(outcome.counters)
        for _, blocks in outcome.portions:
            yield from blocks


def _line_before(data: bytes, end: int) -> bytes:
    return data[data.rfind(b"\n", 0, end - 1) + 1 : end]


def _next_cut(data: bytes, least: int, last: bytes, joint: bytes | None) -> int:
    """The start of the first line from `least` that may begin a call. `last` came before `data`."""
    line_end = partial(data.find, b"\n")
    cut = (line_end(least - 1) + 1 or len(data)) if least else 0
    if joint is not None:
        key = (_line_before(data, cut) if cut else last).partition(joint)[0] + joint
        while data.startswith(key, cut):
            cut = line_end(cut) + 1 or len(data)
    return cut
