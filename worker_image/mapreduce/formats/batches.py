"""Arrow batches for batch mappers: made from Python records where need be, and cut to size."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from mapreduce.errors import JobError
from mapreduce.formats.piece import RecordBlock

MAX_BATCH_BYTES = 64 * 2**20


def pairs_to_batch(block: RecordBlock) -> Any:
    return _batch(block, {"key": block.keys, "value": block.values})


def records_to_batch(block: RecordBlock) -> Any:
    """The records' fields if they are rows, and otherwise `key` and `value`."""
    rows = block.values
    if set(map(type, rows)) == {dict} and all(key is None for key in block.keys):
        names = {name: None for shape in dict.fromkeys(map(tuple, rows)) for name in shape}
        if set(map(type, names)) == {str}:
            return _batch(block, {name: [row.get(name) for row in rows] for name in names})
    return pairs_to_batch(block)


def _batch(block: RecordBlock, columns: dict[str, Sequence[Any]]) -> Any:
    import pyarrow as pa

    arrays = {}
    for name, column in columns.items():
        try:
            arrays[name] = pa.array(column)
        except (pa.ArrowException, OverflowError, TypeError, ValueError) as error:
            raise JobError(
                f"{block.path}, from {block.position(0)}: {name!r} does not fit one Arrow column "
                f"({error}); remove batchSize to get the records one at a time"
            ) from None
    return pa.RecordBatch.from_pydict(arrays)


def resized(batches: Iterable[Any], rows: int) -> Iterator[Any]:
    """Batches of `rows` rows. One is shorter at the end, at a change of types, or if it is huge."""
    import pyarrow as pa

    held: list[Any] = []
    held_rows = held_bytes = 0

    def release() -> Any:
        nonlocal held, held_rows, held_bytes
        joined = held[0] if len(held) == 1 else pa.concat_batches(held)
        held, held_rows, held_bytes = [], 0, 0
        return joined

    for batch in batches:
        if held and batch.num_rows and batch.schema != held[0].schema:
            yield release()
        taken = 0
        while taken < batch.num_rows:
            part = batch.slice(taken, rows - held_rows)
            taken += part.num_rows
            held.append(part)
            held_rows += part.num_rows
            if held_rows == rows or (held_bytes := held_bytes + part.nbytes) >= MAX_BATCH_BYTES:
                yield release()
    if held:
        yield release()
