"""Arrow batches for batch mappers: made from Python records where need be, and cut to size."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from mapreduce.errors import JobError
from mapreduce.formats.read.piece import Positions, RecordBlock

if TYPE_CHECKING:
    from mapreduce.arrow.known_types import KnownTypes

MAX_BATCH_BYTES = 64 * 2**20


class Batch(NamedTuple):
    """A `pyarrow.RecordBatch` as a format reads it, and where each of its rows is in the file."""

    records: Any
    positions: Positions
    unit: str = "offset"


class SizedBatch:
    """A `pyarrow.RecordBatch` as a mapper gets it."""

    def __init__(self, stretches: list[Batch], rest: float = 0.0) -> None:
        import pyarrow as pa

        self.rest = rest
        """The share of what was last read that is left for later batches."""
        batches = [stretch.records for stretch in stretches]
        self.records = batches[0] if len(batches) == 1 else pa.concat_batches(batches)
        self._positions = [stretch.positions for stretch in stretches]
        self._unit = stretches[0].unit

    def after(self, count: int) -> "SizedBatch":
        """Drops its first rows."""
        self.records = self.records.slice(count)
        self._positions = [[each for some in self._positions for each in some][count:]]
        return self

    def position(self, index: int) -> str:
        for positions in self._positions:
            if index < len(positions):
                return f"{self._unit} {positions[index]}"
            index -= len(positions)
        raise IndexError(index)


def records_to_batch(block: RecordBlock, known: "KnownTypes | None" = None) -> Batch:
    """The records' fields if they are rows, and otherwise `key` and `value`."""
    rows, columns = block.values, {"key": block.keys, "value": block.values}
    yielded = known.current_names if known else []
    if set(map(type, rows)) == {dict}:
        names = {name: None for shape in dict.fromkeys(map(tuple, rows)) for name in shape}
        if "key" not in names and {"key", *names} == set(yielded):
            # A batch that a shuffle made pairs of.
            columns = {name: [row.get(name) for row in rows] for name in yielded}
            columns["key"] = block.keys
        elif set(map(type, names)) == {str} and set(map(type, block.keys)) == {type(None)}:
            columns = {name: [row.get(name) for row in rows] for name in names}
    if yielded in (["key"], ["value"]) and list(columns) == ["key", "value"]:
        other = "value" if yielded == ["key"] else "key"
        if all(item is None for item in columns[other]):
            del columns[other]
    return _batch(block, columns, known)


def _batch(
    block: RecordBlock, columns: dict[str, Sequence[Any]], known: "KnownTypes | None"
) -> Batch:
    import pyarrow as pa

    from mapreduce.arrow.known_types import KnownTypes
    from mapreduce.arrow.types import ADVICE, MixedTypesError

    known, arrays = known or KnownTypes(), {}
    for name, values in columns.items():
        try:
            arrays[name], _ = (known.rows_column if name == "value" else known.column)(name, values)
        except JobError as error:
            cause = str(error).removesuffix(f": {ADVICE}")
            if isinstance(error, MixedTypesError):
                cause = "it mixes {} and {}".format(*error.types)
            raise JobError(
                f"{block.path}, from {block.position(0)}: {name!r} does not fit one Arrow column "
                f"({cause}); remove batchSize to get the records one at a time"
            ) from None
    return Batch(pa.RecordBatch.from_pydict(arrays), block.positions, block.unit)


def resized(batches: Iterable[Batch], rows: int) -> Iterator[SizedBatch]:
    """Batches of `rows` rows. One is shorter at the end, at a change of types, or if it is huge."""
    held: list[Batch] = []
    held_rows = held_bytes = 0

    def release(rest: float = 0.0) -> SizedBatch:
        nonlocal held, held_rows, held_bytes
        stretches, held, held_rows, held_bytes = held, [], 0, 0
        return SizedBatch(stretches, rest)

    for records, positions, unit in batches:
        if held and records.num_rows and records.schema != held[0].records.schema:
            yield release()
        taken = 0
        while taken < records.num_rows:
            stretch = records.slice(taken, rows - held_rows)
            held.append(Batch(stretch, positions[taken : taken + stretch.num_rows], unit))
            taken += stretch.num_rows
            held_rows += stretch.num_rows
            if held_rows == rows or (held_bytes := held_bytes + stretch.nbytes) >= MAX_BATCH_BYTES:
                yield release(1 - taken / records.num_rows)
    if held:
        yield release()
