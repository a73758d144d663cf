"""Where a mapper's pairs go: into the shuffle, or in a map-only step straight to a part."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from mapreduce.errors import Skip
from mapreduce.output.part_sink import PairOrigin, PartSink
from mapreduce.output.parts import PartWriter
from mapreduce.protocol.intermediates import MapOutput
from mapreduce.protocol.work import AttemptId
from mapreduce.runner.yielded_batches import batch_columns, sort_output
from mapreduce.shuffle import MapOutputWriter, collect_blocks
from mapreduce.shuffle.collecting import PairBlock
from mapreduce.shuffle.value_codec import decode_value, encode_value
from mapreduce.storage import Storage
from mapreduce.task_context import TaskContext
from mapreduce.usercode.calling import Functions, UserFunction

_COMMON_SCALARS = frozenset({type(None), int, float, str, bytes})


class PlainSink(ABC):
    """Has `PartSink`'s methods, but no output format that could refuse a record afterwards."""

    can_refuse = False
    origin: PairOrigin

    @property
    @abstractmethod
    def pairs(self) -> int:
        """How many it has taken."""

    def capture(self, value: Any) -> Any:
        """Check a value, and copy it as taking it now would."""
        return capture_for_shuffle(value)

    @abstractmethod
    def take(self, keys: Sequence[Any], values: Sequence[Any]) -> None:
        """Take valid pairs that nothing will change."""

    @abstractmethod
    def add_batch(self, batch: Any) -> None:
        """Take the rows of a `pyarrow.RecordBatch`."""

    def map_block(self, mapper: UserFunction, keys: Iterator[Any], values: Iterator[Any]) -> None:
        """Call the mapper for each record."""
        for block in collect_blocks(mapper, keys, values):
            self.take(*block)

    def add_columns(
        self,
        keys: Sequence[Any],
        values: Sequence[Any],
        record_of: Callable[[int], int] = int,
        skip: Skip | None = None,
        skip_weight: int = 0,
    ) -> None:
        self.take(keys, values)

    def end_records(self) -> None:  # noqa: B027
        pass


Sink = PlainSink | PartSink


def add_pairs(sink: Sink, pairs: Iterable[Any]) -> None:
    """Take pairs as a mapper yields them."""
    sink.map_block(lambda _key, _value: pairs, iter([None]), iter([None]))


def add_output(sink: Sink, output: Any) -> None:
    """Take what a batch mapper yields."""
    for is_batch, alike in sort_output(output):
        if is_batch:
            for batch in alike:
                sink.add_batch(batch)
        else:
            add_pairs(sink, alike)


def capture_for_shuffle(value: Any) -> Any:
    """Unlike a part, the shuffle keeps a subclass what it is."""
    return value if type(value) in _COMMON_SCALARS else decode_value(encode_value(value))


class ShuffleSink(PlainSink):
    has_columns = True
    """Whether the types of yielded batches go on with the pairs."""

    def __init__(self, context: TaskContext, writer: MapOutputWriter) -> None:
        self._context, self._writer = context, writer

    @property
    def pairs(self) -> int:
        return self._writer.pairs

    @property
    def key_types(self) -> set[str]:
        return self._writer.key_types

    def map_block(self, mapper: UserFunction, keys: Iterator[Any], values: Iterator[Any]) -> None:
        self._writer.map_block(mapper, keys, values)

    def take(self, keys: Sequence[Any], values: Sequence[Any]) -> None:
        self._writer.add_columns(keys, values)

    def add_batch(self, batch: Any) -> None:
        self._context.yielded.add(batch, self._context.plan.stage)
        self._writer.add_columns(*batch_columns(batch))

    def add_journaled(self, block: PairBlock | bytes) -> None:
        assert isinstance(block, tuple)
        self.take(*block)

    def end_journal(self) -> None:
        """The mapper has given all that it will."""
        self._writer.end_journal()

    def finish(self, close_combiner: Callable[[], Any] | None) -> MapOutput:
        return self._writer.finish(close_combiner)


def open_part(context: TaskContext, functions: Functions, attempt: AttemptId) -> PartWriter:
    output = context.spec.output
    last = context.plan.step == len(context.spec.step_names()) - 1
    return PartWriter(
        context,
        attempt,
        Storage(context.settings.mounts, context.node, context.remote),
        writer=functions.writer(output.writer if last else None),
        folder=functions.folder(output.folder.function if last and output.folder else None),
    )
