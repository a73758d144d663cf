"""Where a mapper's pairs go: into the shuffle, or in a map-only step straight to a part."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Protocol

from mapreduce.output.parts import PartWriter
from mapreduce.protocol.work import AttemptId
from mapreduce.runner.yielded_batches import batch_columns
from mapreduce.shuffle import MapOutputWriter
from mapreduce.shuffle.value_codec import decode_value, encode_value
from mapreduce.storage import Storage
from mapreduce.task_context import TaskContext
from mapreduce.usercode.calling import Functions, UserFunction

_COMMON_SCALARS = frozenset({type(None), int, float, str, bytes})


class Sink(Protocol):
    @property
    def pairs(self) -> int:
        """How many it has taken."""

    def capture(self, value: Any) -> Any:
        """Check a value, and copy it as taking it now would."""

    def map_block(self, mapper: UserFunction, keys: Iterator[Any], values: Iterator[Any]) -> None:
        """Call the mapper for each record."""

    def add_columns(self, keys: Sequence[Any], values: Sequence[Any]) -> None:
        """Take valid pairs that nothing will change."""

    def add_batch(self, batch: Any) -> None:
        """Take the rows of a `pyarrow.RecordBatch`."""


def add_pairs(sink: Sink, pairs: Iterable[Any]) -> None:
    """Take pairs as a mapper yields them."""
    sink.map_block(lambda _key, _value: pairs, iter([None]), iter([None]))


class ShuffleSink:
    def __init__(self, writer: MapOutputWriter, note_columns: Callable[[Any], object]) -> None:
        self._writer, self._note_columns = writer, note_columns

    @property
    def pairs(self) -> int:
        return self._writer.pairs

    def capture(self, value: Any) -> Any:
        # Unlike a part, the shuffle keeps a subclass what it is.
        return value if type(value) in _COMMON_SCALARS else decode_value(encode_value(value))

    def map_block(self, mapper: UserFunction, keys: Iterator[Any], values: Iterator[Any]) -> None:
        self._writer.map_block(mapper, keys, values)

    def add_columns(self, keys: Sequence[Any], values: Sequence[Any]) -> None:
        self._writer.add_columns(keys, values)

    def add_batch(self, batch: Any) -> None:
        self._note_columns(batch)
        self._writer.add_columns(*batch_columns(batch))


def open_part(context: TaskContext, functions: Functions, attempt: AttemptId) -> PartWriter:
    assert context.stage_plan is not None
    output = context.spec.output
    last = context.stage_plan.step == len(context.spec.step_names()) - 1
    return PartWriter(
        context,
        attempt,
        Storage(context.settings.mounts, context.node, context.remote),
        writer=functions.writer(output.writer if last else None),
        folder=functions.folder(output.folder.function if last and output.folder else None),
    )
