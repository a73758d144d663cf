"""Random Arrow tables, of every type that Parquet holds."""

import random
from decimal import Decimal

import numpy as np
import pyarrow as pa

from mapreduce.arrow.types import family

INTEGERS = [getattr(pa, f"{sign}int{bits}")() for sign in ("", "u") for bits in (8, 16, 32, 64)]
TIMES = [
    pa.date32(),
    pa.time32("ms"),
    *map(pa.time64, ("us", "ns")),
    *map(pa.duration, ("s", "ms", "us", "ns")),
    *(
        pa.timestamp(unit, zone)
        for unit in ("ms", "us", "ns")
        for zone in (None, "UTC", "Asia/Baku")
    ),
]
SCALARS = [
    *INTEGERS,
    *TIMES,
    pa.bool_(),
    pa.float16(),
    pa.float32(),
    pa.float64(),
    pa.string(),
    pa.large_string(),
    pa.binary(),
    pa.large_binary(),
    pa.binary(3),
    pa.decimal32(7, 2),
    pa.decimal64(15, 0),
    pa.decimal128(38, 9),
    pa.decimal256(70, 30),
    pa.uuid(),
    pa.json_(),
]
MAP_KEYS = [pa.string(), pa.large_string(), pa.int16(), pa.uint64(), pa.date32(), pa.binary()]


def random_type(chance, depth=0):
    def inner():
        return random_type(chance, depth + 1)

    match chance.randrange(5) if depth < 3 and chance.random() < 0.6 else None:
        case 0:
            return pa.list_(inner())
        case 1:
            return pa.large_list(inner())
        case 2:
            return pa.list_(inner(), chance.randint(1, 3))
        case 3:
            return pa.struct({name: inner() for name in "xyz"[: chance.randint(1, 3)]})
        case 4:
            return pa.map_(chance.choice(MAP_KEYS), inner())
    return chance.choice(SCALARS)


def similar_type(chance, kind):
    """Mostly of the same shape and family."""
    if chance.random() < 0.1:
        return random_type(chance, 2)
    if pa.types.is_map(kind):
        return pa.map_(kind.key_type, similar_type(chance, kind.item_type))
    if pa.types.is_struct(kind):
        return pa.struct({"w": pa.int8()} | {f.name: similar_type(chance, f.type) for f in kind})
    if pa.types.is_nested(kind):
        return pa.list_(similar_type(chance, kind.value_type))
    return chance.choice([other for other in SCALARS if family(other) == family(kind)])


def _scalar(chance, kind):
    if kind in INTEGERS:
        limits = np.iinfo(str(kind))
        return chance.choice([0, 7, limits.min, limits.max, chance.randint(limits.min, limits.max)])
    if pa.types.is_floating(kind):
        number = chance.choice([chance.uniform(-9, 9), 2.0, -0.0, float("inf")])
        return float(np.dtype(f"f{kind.byte_width}").type(number))
    if pa.types.is_decimal(kind):
        limit = 10 ** chance.randint(1, kind.precision) - 1
        return Decimal(f"{chance.randint(-limit, limit)}e-{kind.scale}")
    if kind in TIMES:
        lowest = 0 if pa.types.is_time(kind) else -1
        limit = (
            20_000 if kind == pa.date32() else {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}[kind.unit]
        )
        limit *= 1 if kind == pa.date32() else 86_399
        return (
            chance.randint(lowest * int(limit), int(limit))
            // (step := chance.choice([1, 1000]))
            * step
        )
    if kind == pa.bool_():
        return chance.random() < 0.5
    if isinstance(kind, pa.FixedSizeBinaryType):
        return chance.randbytes(kind.byte_width)
    text = chance.choice(["", "é", f"{chance.random()}"])
    return text.encode() if "binary" in str(kind) else text


def random_array(chance, kind, length):
    share = chance.choice([0, 0, 0.3, 0.3, 1])
    sources = pa.array([None if chance.random() < share else n for n in range(length)], pa.int64())
    return _without_nulls(chance, kind, length).take(sources)


def _without_nulls(chance, kind, length):
    if kind == pa.json_():
        return pa.array([f'{{"a": {chance.random()}}}' for _ in range(length)], "str").cast(kind)
    if kind == pa.uuid():
        return kind.wrap_array(_without_nulls(chance, kind.storage_type, length))
    if pa.types.is_struct(kind):
        fields = [random_array(chance, field.type, length) for field in kind]
        return pa.StructArray.from_arrays(fields, fields=list(kind))
    if pa.types.is_fixed_size_list(kind):
        items = random_array(chance, kind.value_type, length * kind.list_size)
        return pa.FixedSizeListArray.from_arrays(items, type=kind)
    if pa.types.is_map(kind):
        keys = [
            list(dict.fromkeys(_scalar(chance, kind.key_type) for _ in range(chance.randrange(4))))
            for _ in range(length)
        ]
        offsets = np.cumsum([0, *map(len, keys)]).tolist()
        flat = pa.array([key for row in keys for key in row], kind.key_type)
        return pa.MapArray.from_arrays(
            offsets, flat, random_array(chance, kind.item_type, len(flat))
        )
    if pa.types.is_nested(kind):
        offsets = np.cumsum([0, *(chance.randrange(3) for _ in range(length))]).tolist()
        lists = pa.LargeListArray if pa.types.is_large_list(kind) else pa.ListArray
        return lists.from_arrays(offsets, random_array(chance, kind.value_type, offsets[-1]))
    return pa.array([_scalar(chance, kind) for _ in range(length)], kind)


def random_table(seed, rows=12):
    """`id` numbers the rows. Every scalar type has a column, and so have some nested ones."""
    chance = random.Random(seed)
    kinds = [*SCALARS, *(random_type(chance) for _ in range(25))]
    columns = {f"c{number}": random_array(chance, kind, rows) for number, kind in enumerate(kinds)}
    return pa.table({"id": pa.array(range(rows), pa.int16()), **columns})
