"""Arrow batches for batch mappers: made from Python records where need be, and cut to size."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from itertools import chain
from typing import Any, NamedTuple

from mapreduce.errors import JobError
from mapreduce.formats.piece import Places, RecordBlock

MAX_BATCH_BYTES = 64 * 2**20


class Batch(NamedTuple):
    """A `pyarrow.RecordBatch` as a format reads it, and where each of its rows is in the file."""

    records: Any
    places: Places
    unit: str = "offset"


class SizedBatch:
    """A `pyarrow.RecordBatch` as a mapper gets it."""

    def __init__(self, parts: list[Batch]) -> None:
        import pyarrow as pa

        batches = [part.records for part in parts]
        self.records = batches[0] if len(batches) == 1 else pa.concat_batches(batches)
        self._places = [part.places for part in parts]
        self._unit = parts[0].unit

    def position(self, index: int) -> str:
        for places in self._places:
            if index < len(places):
                return f"{self._unit} {places[index]}"
            index -= len(places)
        raise IndexError(index)


def pairs_to_batch(block: RecordBlock) -> Batch:
    return _batch(block, {"key": block.keys, "value": block.values})


def records_to_batch(block: RecordBlock) -> Batch:
    """The records' fields if they are rows, and otherwise `key` and `value`."""
    rows = block.values
    if set(map(type, rows)) == {dict} and set(map(type, block.keys)) == {type(None)}:
        names = {name: None for shape in dict.fromkeys(map(tuple, rows)) for name in shape}
        if set(map(type, names)) == {str}:
            return _batch(block, {name: [row.get(name) for row in rows] for name in names})
    return pairs_to_batch(block)


def _batch(block: RecordBlock, columns: dict[str, Sequence[Any]]) -> Batch:
    import pyarrow as pa

    arrays = {}
    for name, column in columns.items():
        try:
            _refuse_coercion(column)
            arrays[name] = pa.array(column)
        except (pa.ArrowException, OverflowError, TypeError, ValueError) as error:
            raise JobError(
                f"{block.path}, from {block.position(0)}: {name!r} does not fit one Arrow column "
                f"({error}); remove batchSize to get the records one at a time"
            ) from None
    return Batch(pa.RecordBatch.from_pydict(arrays), block.places, block.unit)


def _refuse_coercion(column: Sequence[Any]) -> None:
    """Arrow would silently turn True into 1.0 beside a float, or text into bytes beside bytes."""
    kinds = set(map(type, column)) - {type(None)}
    if len(kinds) > 1 and not (kinds <= {int, float} or kinds <= {list, tuple}):
        raise TypeError(f"it mixes {', '.join(sorted(kind.__name__ for kind in kinds))}")
    if kinds == {datetime} and len({time.tzinfo is None for time in filter(None, column)}) > 1:
        raise TypeError("it mixes times with a zone and times without one")
    if kinds & {list, tuple, set}:
        _refuse_coercion(list(chain.from_iterable(filter(None, column))))
    if kinds == {dict}:
        rows = list(filter(None, column))
        for name in dict.fromkeys(chain.from_iterable(rows)):
            _refuse_coercion([row.get(name) for row in rows])


def resized(batches: Iterable[Batch], rows: int) -> Iterator[SizedBatch]:
    """Batches of `rows` rows. One is shorter at the end, at a change of types, or if it is huge."""
    held: list[Batch] = []
    held_rows = held_bytes = 0

    def release() -> SizedBatch:
        nonlocal held, held_rows, held_bytes
        parts, held, held_rows, held_bytes = held, [], 0, 0
        return SizedBatch(parts)

    for records, places, unit in batches:
        if held and records.num_rows and records.schema != held[0].records.schema:
            yield release()
        taken = 0
        while taken < records.num_rows:
            part = records.slice(taken, rows - held_rows)
            held.append(Batch(part, places[taken : taken + part.num_rows], unit))
            taken += part.num_rows
            held_rows += part.num_rows
            if held_rows == rows or (held_bytes := held_bytes + part.nbytes) >= MAX_BATCH_BYTES:
                yield release()
    if held:
        yield release()
