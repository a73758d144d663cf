"""Python scalars of one type as an Arrow array. Some of them may be None."""

from contextlib import suppress
from datetime import date, datetime, time, timedelta
from itertools import groupby
from operator import attrgetter
from typing import Any
from uuid import UUID

import msgspec
import numpy as np
import pyarrow as pa

from mapreduce.arrow.buffers import TYPES, from_numbers, from_values
from mapreduce.arrow.types import family, widest
from mapreduce.nanoseconds import in_microseconds, nanoseconds_of


def scalar_array(name: str, kind: type, values: Any) -> Any:
    if kind in TYPES:
        with suppress(OverflowError):
            return from_values(kind, values)
        return pa.array(values, pa.uint64())
    if kind is np.ndarray and values.dtype.kind in "iuf" and values.dtype.isnative:
        return from_numbers(values)
    if kind is date:
        return pa.array(values, pa.date32())
    if kind is UUID:
        return pa.array([value and value.bytes for value in values], pa.binary(16)).cast(pa.uuid())
    if issubclass(kind, (datetime, time, timedelta)):
        return _time_array(name, kind, values)
    return pa.array(values)


def _time_array(name: str, kind: type, values: Any) -> Any:
    if issubclass(kind, timedelta):
        coarse, fine = pa.duration("us"), pa.duration("ns")
    elif issubclass(kind, time):
        if any(value.tzinfo for value in filter(None, values)):
            raise ValueError("Arrow has no time of day with a zone")
        coarse, fine = pa.time64("us"), pa.time64("ns")
    else:
        zones = [zone for zone, _ in groupby(map(attrgetter("tzinfo"), filter(None, values)))]
        distinct = {id(zone): zone for zone in zones}  # Some cannot be hashed.
        moments = (datetime(2000, 1, 1, tzinfo=zone) for zone in distinct.values())
        coarse = widest(name, map(pa.infer_type, zip(moments)))
        fine = pa.timestamp("ns", coarse.tz)
    if kind in (datetime, time, timedelta):
        return pa.array(values, coarse)
    whole = pa.array([v if v is None else in_microseconds(v) for v in values], coarse)
    if not any(rests := list(map(nanoseconds_of, values))):
        return whole
    counts = zip(whole.cast(pa.int64()).to_pylist(), rests, strict=True)
    return pa.array(
        [None if count is None else count * 1000 + rest for count, rest in counts], fine
    )


def cast_exactly(kind: type, array: Any, known: Any) -> Any | None:
    """The array with the known type, if that changes no value and no value's Python type."""
    plain = array.type
    if plain == known:
        return array
    if known == pa.json_() and kind is str:
        for text in array.drop_null().to_pylist():
            msgspec.json.decode(text, type=msgspec.Raw)
        return known.wrap_array(array)
    if not family(plain) or family(plain) != family(known):
        return None
    if any(test(plain) != test(known) for test in (pa.types.is_integer, pa.types.is_decimal)):
        return None
    if pa.types.is_timestamp(plain) and bool(plain.tz) != bool(known.tz):
        return None
    from_numpy = issubclass(kind, (np.ndarray, np.generic)) and family(plain) == "number"
    if from_numpy and known.bit_width > plain.bit_width:
        return None
    cast = array.cast(known)
    if (back := cast.cast(plain)).equals(array):
        return cast
    if not pa.types.is_floating(plain):
        return None
    same = np.array_equal(array.to_numpy(False), back.to_numpy(False), equal_nan=True)
    return cast if same else None
