"""Calls and outcomes as bytes. Whatever cannot be packed stays with its task, and is not kept."""

import io
import pickle
import secrets
import sys
from collections.abc import Callable
from contextlib import suppress
from datetime import date, time, timedelta, tzinfo
from decimal import Decimal
from itertools import chain
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

import xxhash

from mapreduce.runner.calls.call import Call
from mapreduce.runner.calls.outcome import Outcome
from mapreduce.runner.calls.spilled_blocks import SpilledBlocks
from mapreduce.runner.map_blocks import BatchRows, Records
from mapreduce.runner.slices.large_outcomes import CHUNK_BYTES, StoredStream
from mapreduce.shuffle import weigh
from mapreduce.shuffle.portable.stream import Values
from mapreduce.task_context import TaskContext
from mapreduce.usercode import unseen_reads

LARGEST = 16 << 20
"""In a message."""

_VALUE_TYPES = (
    *(dict, list, tuple, set, frozenset, str, bytes, bytearray, int, float),
    *(date, time, timedelta, tzinfo, Decimal, UUID),
)
_MAKERS = {
    "numpy": {"ndarray", "recarray", "record", "dtype", "_reconstruct", "_frombuffer", "scalar"},
    "pandas": {"_unpickle_timestamp", "_timedelta_unpickle"},
    "pytz": {"_p", "_UTC"},
    "pyarrow": {
        *("schema", "field", "type_for_alias", "struct", "map_", "union", "dictionary", "binary"),
        *("list_", "large_list", "list_view", "large_list_view", "run_end_encoded", "timestamp"),
        *("decimal32", "decimal64", "decimal128", "decimal256"),
        *("fixed_shape_tensor", "uuid", "json_", "bool8", "opaque"),
        *("_reconstruct_record_batch", "_restore_array", "py_buffer"),
    },
    "mapreduce": {"_read_batch", "_read_type"},
}


def pack_arguments(call: Call) -> bytes | None:
    arguments = call.block.arguments(call, False)
    if type(arguments[-1]) is not Values:
        return _pack((arguments, False))
    values, weight = [], 0
    for value in arguments[-1]:
        values.append(value)
        if (weight := weight + weigh(value)) > LARGEST:
            return None
    return _pack(((arguments[0], values), True))


def call_checksum(call: Call) -> int:
    """Of its record and its position. Ask before the call, which may change the record."""
    if (arguments := pack_arguments(call)) is None:
        return secrets.randbits(64)  # Nothing could show that a later record is the same.
    block = call.block
    position = block.records.position(call.index) if isinstance(block, Records) else None
    position = block.place(call) if isinstance(block, BatchRows) else position
    return xxhash.xxh3_64_intdigest(repr((block.path, position)).encode() + arguments)


def record_checksum(record: object) -> int:
    """The same for equal records, whichever of their parts are one object."""
    pickler = _CallPickler(file := io.BytesIO(), protocol=5)
    pickler.fast = True
    try:
        pickler.dump(record)
    except Exception:
        return secrets.randbits(64)  # Nothing could show that a later record is the same.
    return xxhash.xxh3_64_intdigest(file.getbuffer())


def unpack_arguments(data: bytes) -> tuple[Any, ...]:
    """Only from another slot of the job."""
    arguments, is_group = pickle.loads(data)
    return (arguments[0], Values(iter(arguments[1]))) if is_group else tuple(arguments)


def pack_outcome(
    outcome: Outcome, context: TaskContext | None, room: int = LARGEST
) -> bytes | None:
    """If it takes more than `room`, what it yielded goes to the store that `context` reaches."""
    outcomes, read = _with_halves(outcome), unseen_reads.so_far()
    if any(each.fault is not None for each in outcomes):
        read |= unseen_reads.this_run()
    if outcome.weight <= room and (data := _pack((_fields(outcome, list), read, ""), room)):
        return data
    if context is None:
        return None
    stream = StoredStream(context)
    with suppress(Exception), io.BufferedWriter(stream, CHUNK_BYTES) as file:
        for portion in chain.from_iterable(each.portions for each in outcomes):
            _CallPickler(file, protocol=5).dump(portion)
        return _pack((_fields(outcome, len), read, stream.name))
    return None


def unpack_outcome(data: bytes, context: TaskContext, *, is_from_store: bool) -> Outcome | None:
    """None if it does not hold here, or if any of it is lost."""
    unpickler = _ValuesOnly if is_from_store else pickle.Unpickler

    def fetch(count: int) -> SpilledBlocks:
        portions = SpilledBlocks(context.attempt_folder, memory=0)
        for _ in range(count):
            portions.append(unpickler(file).load())
        return portions

    try:
        loaded = unpickler(io.BytesIO(data)).load() if is_from_store else pickle.loads(data)
        fields, read, stream = loaded
        if read and not unseen_reads.adopt(read):
            return None
        if stream:
            file = io.BufferedReader(StoredStream(context, stream))
        return _from_fields(fields, fetch if stream else list)
    except Exception:
        return None


def _with_halves(outcome: Outcome) -> list[Outcome]:
    if not outcome.halves:
        return [outcome]
    return [outcome, *chain.from_iterable(map(_with_halves, outcome.halves))]


def _fields(outcome: Outcome, of_portions: Callable[[Any], Any]) -> tuple[Any, ...]:
    """A tuple pickles twice as fast as an instance. `fault` stands for the exception."""
    halves = [_fields(half, of_portions) for half in outcome.halves] if outcome.halves else None
    return of_portions(outcome.portions), outcome.counters, outcome.weight, halves, outcome.fault


def _from_fields(fields: tuple[Any, ...], to_portions: Callable[[Any], Any]) -> Outcome:
    held, counters, weight, halves, fault = fields
    portions = to_portions(held)
    halves = halves and [_from_fields(half, to_portions) for half in halves]
    return Outcome(portions, counters, weight, halves, fault)


def _pack(content: object, most: int = LARGEST) -> bytes | None:
    try:
        _CallPickler(file := io.BytesIO(), protocol=5).dump(content)
    except Exception:
        return None
    return file.getvalue() if file.tell() <= most else None


class _CallPickler(pickle.Pickler):
    def reducer_override(self, item: Any) -> Any:
        if type(item) is ZoneInfo and item.key:
            return ZoneInfo, (item.key,)
        if (pa := sys.modules.get("pyarrow")) is None:
            return NotImplemented
        if isinstance(item, pa.ExtensionType):
            return _read_type, (type(item), item.storage_type, item.__arrow_ext_serialize__())
        if not isinstance(item, pa.RecordBatch):
            return NotImplemented
        # Pickled, a slice of a batch would take all of the batch's buffers along.
        with pa.ipc.new_stream(stream := pa.BufferOutputStream(), item.schema) as writer:
            writer.write_batch(item)
        data = stream.getvalue().to_pybytes()
        if _read_batch(data).schema.equals(item.schema, check_metadata=True):
            return _read_batch, (data,)
        # Arrow's format gives back only the extension types that are registered with it.
        return pa.concat_batches([item]).__reduce__()


def _read_type(kind: Any, storage: Any, serialized: bytes) -> Any:
    return kind.__arrow_ext_deserialize__(storage, serialized)


def _read_batch(data: bytes) -> Any:
    import pyarrow as pa

    return pa.ipc.open_stream(data).read_next_batch()


class _ValuesOnly(pickle.Unpickler):
    """Whoever may write to the output folder must not thereby be able to run code in the job."""

    def find_class(self, module: str, name: str) -> Any:
        if name in _MAKERS.get(module.partition(".")[0], ()):
            return super().find_class(module, name)
        if module in sys.modules or module in ("collections", "dateutil.tz.tz"):
            found = super().find_class(module, name)
            column_types = getattr(sys.modules.get("pyarrow"), "ExtensionType", ())
            if isinstance(found, type) and issubclass(found, (_VALUE_TYPES, column_types)):
                return found
        raise pickle.UnpicklingError(f"{module}.{name} is not a type of value")
