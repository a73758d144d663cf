"""Column types: read from the manifest, inferred from values, unified, and enforced."""

import re
from collections.abc import Iterable, Sequence
from datetime import date, datetime
from decimal import Decimal
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mapreduce.errors import JobError
from mapreduce.formats.writing.rows import (
    Columns,
    all_none,
    batch_names,
    brief,
    require_declared,
    types_in,
)
from mapreduce.spec import Column

_REFUSALS = (pa.ArrowException, OverflowError, TypeError, ValueError)
_ADVICE = "yield one type in each column, or set output.format to jsonl"
_TUPLE_ADVICE = "a tuple is stored as a list, so yield None and a dict with a field for each item"
_FAMILIES = {
    "number": (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal),
    "text": (pa.types.is_string, pa.types.is_large_string, pa.types.is_string_view),
    "bytes": (pa.types.is_binary, pa.types.is_large_binary, pa.types.is_fixed_size_binary),
    "list": (pa.types.is_list, pa.types.is_large_list, pa.types.is_fixed_size_list),
    "struct": (pa.types.is_struct,),
    "timestamp": (pa.types.is_timestamp,),
    "date": (pa.types.is_date,),
    "time": (pa.types.is_time,),
    "duration": (pa.types.is_duration,),
    "map": (pa.types.is_map,),
}


def family(kind: Any) -> str:
    """Values move between types of one family, where nothing is lost."""
    return next((name for name, tests in _FAMILIES.items() if any(t(kind) for t in tests)), "")


def parse_type(text: str) -> Any:
    text = text.strip()
    if match := re.fullmatch(r"timestamp\[(\w+), *(?:tz=)?(.+)\]", text):
        return pa.timestamp(match[1], match[2])
    if match := re.fullmatch(r"decimal(128|256)?\((\d+), *(\d+)\)", text):
        return (pa.decimal256 if match[1] == "256" else pa.decimal128)(int(match[2]), int(match[3]))
    if match := re.fullmatch(r"(large_)?list<(?:(?:item|element): *)?(.+)>", text):
        return (pa.large_list if match[1] else pa.list_)(parse_type(match[2]))
    if match := re.fullmatch(r"map<(.+)>", text):
        key, item = _split_arguments(match[1])
        return pa.map_(parse_type(key), parse_type(item))
    if match := re.fullmatch(r"struct<(.+)>", text):
        fields = (field.split(":", 1) for field in _split_arguments(match[1]))
        return pa.struct([(name.strip(), parse_type(kind)) for name, kind in fields])
    return pa.type_for_alias(text)


def _split_arguments(text: str) -> list[str]:
    arguments, depth = [""], 0
    for character in text:
        depth += (character in "<[(") - (character in ">])")
        if character == "," and depth == 0:
            arguments.append("")
        else:
            arguments[-1] += character
    return arguments


def _refuse_blends(name: str, values: Sequence[Any]) -> None:
    """Arrow would blend these without a word, and only when they meet in one block."""
    kinds = types_in(values)
    for one, other in ((str, bytes), (date, datetime), (bool, float), (Decimal, int)):
        if {one, other} <= kinds:
            raise _mismatch(name, one.__name__, other.__name__)
    if datetime in kinds:
        if len({value.tzinfo is None for value in values if type(value) is datetime}) > 1:
            raise _mismatch(name, "times with a zone", "times without one")
        if int in kinds or float in kinds:
            raise _mismatch(name, "datetime", "numbers")
    if date in kinds and int in kinds:
        raise _mismatch(name, "date", "int")
    if kinds & {list, tuple}:
        lists = (value for value in values if isinstance(value, list | tuple))
        _refuse_blends(name, list(chain.from_iterable(lists)))
    if dict in kinds:
        dicts = [value for value in values if isinstance(value, dict)]
        for field in dict.fromkeys(chain.from_iterable(dicts)):
            _refuse_blends(f"{name}.{field}", [value.get(field) for value in dicts])


def _mismatch(name: str, one: object, other: object) -> JobError:
    return JobError(f"the column {name!r} holds both {one} and {other}: {_ADVICE}")


def _in_utc(kind: Any) -> Any:
    """Arrow takes the zone of a block's first value, which would differ from block to block."""
    if pa.types.is_timestamp(kind) and kind.tz:
        return pa.timestamp(kind.unit, "UTC")
    if pa.types.is_list(kind):
        return pa.list_(_in_utc(kind.value_type))
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_in_utc(field.type)) for field in kind])
    return kind


def infer(name: str, values: Sequence[Any]) -> Any:
    _refuse_blends(name, values)
    if np.ndarray in types_in(values):
        values = [v.tolist() if isinstance(v, np.ndarray) and v.ndim != 1 else v for v in values]
    try:
        array = pa.array(values)
    except _REFUSALS as error:
        kinds = " and ".join(sorted(kind.__name__ for kind in types_in(values) - {type(None)}))
        advice = _TUPLE_ADVICE if kinds == "tuple" else _ADVICE
        raise JobError(
            f"the column {name!r} holds {kinds} values that fit no one type ({error}): {advice}"
        ) from None
    return array.cast(_in_utc(array.type))


def unify(schemas: Iterable[Any]) -> Any:
    """Every column, in the order of first appearance, with a type that holds all its values."""
    types: dict[str, Any] = {}
    for field in chain.from_iterable(schemas):
        known = types.setdefault(field.name, field.type)
        if known == field.type:
            continue
        try:
            both = [pa.schema([("", kind)]) for kind in (known, field.type)]
            widest = pa.unify_schemas(both, promote_options="permissive").types[0]
        except _REFUSALS:
            widest = None
        if widest is None or not all(_fits(kind, widest) for kind in (known, field.type)):
            raise _mismatch(field.name, known, field.type)
        types[field.name] = widest
    return pa.schema(types)


def _fits(source: Any, target: Any, *, declared: bool = False) -> bool:
    """Only a `declared` type may turn decimals into other numbers, or those into decimals."""
    if source == target or pa.types.is_null(source):
        return True
    if not family(source) or family(source) != family(target):
        return False
    match family(source):
        case "number":
            return declared or pa.types.is_decimal(source) == pa.types.is_decimal(target)
        case "list":
            return _fits(source.value_type, target.value_type, declared=declared)
        case "struct":
            wanted = {field.name: field.type for field in target}
            return all(
                field.name in wanted and _fits(field.type, wanted[field.name], declared=declared)
                for field in source
            )
        case "timestamp":
            return bool(source.tz) == bool(target.tz)
    return True


def conform(batch: Any, schema: Any) -> Any:
    """The batch with the schema's columns. Those that it lacks are null."""
    if batch.schema.equals(schema):
        return batch
    present = dict(zip(batch.schema.names, batch.columns, strict=True))
    arrays = [_cast(present.get(field.name), field, batch.num_rows) for field in schema]
    return pa.RecordBatch.from_arrays(arrays, schema=schema)


def _cast(array: Any | None, field: Any, rows: int) -> Any:
    if array is None or array.null_count == rows:
        return pa.nulls(rows, field.type)
    if pa.types.is_dictionary(array.type):
        array = array.dictionary_decode()
    problem = ""
    try:
        if family(array.type) == "text" and family(field.type) != "text":
            # As CSV gives them: text is parsed, and an empty field is null.
            if family(field.type) != "bytes":
                array = pc.if_else(pc.equal(array, ""), None, array)
            return array.cast(field.type)
        if pa.types.is_integer(array.type) and pa.types.is_decimal(field.type):
            return array.cast(pa.decimal128(20, 0)).cast(field.type)
        if _fits(array.type, field.type, declared=True):
            return _without_overflow(array, array.cast(field.type))
    except _REFUSALS as error:
        problem = f" ({error})"
    raise JobError(
        f"the column {field.name!r} has the type {field.type}, and a row holds a value of type "
        f"{array.type} that does not fit{problem or ': ' + brief(array.drop_null()[0].as_py())}"
    )


def _without_overflow(array: Any, cast: Any) -> Any:
    """Arrow checks the range of ints, but turns a double that is too large into infinity."""
    if (array.type, cast.type) == (pa.float64(), pa.float32()):
        lost = array.filter(pc.and_(pc.is_finite(array), pc.is_inf(cast)))
        if len(lost):
            raise OverflowError(f"{lost[0]} is too large")
    return cast


def batch_of(arrays: dict[str, Any], rows: int) -> Any:
    if arrays:
        return pa.record_batch(arrays)
    return pa.record_batch({"": pa.nulls(rows)}).select([])


class DeclaredSchema:
    def __init__(self, columns: Sequence[Column]) -> None:
        types: dict[str, Any] = {}
        for number, column in enumerate(columns):
            if column.name in types:
                raise JobError(f"output.schema[{number}]: two columns are named {column.name!r}")
            try:
                types[column.name] = parse_type(column.type)
            except _REFUSALS:
                raise JobError(
                    f"output.schema[{number}].type: {column.type!r}, for the column "
                    f"{column.name!r}, is not an Arrow type such as int64, double, string, bool, "
                    "date32, timestamp[us], decimal128(10, 2) or list<string>"
                ) from None
        self.names = list(types)
        self.arrow = pa.schema(types)

    def from_columns(self, columns: Columns, rows: int) -> Any:
        # A pair with no value has no column to declare.
        present = dict(columns)
        if "value" in present and all_none(present["value"]):
            del present["value"]
        require_declared(list(present), self.names)
        arrays = {name: self._array(name, values) for name, values in present.items()}
        return conform(batch_of(arrays, rows), self.arrow)

    def _array(self, name: str, values: Sequence[Any]) -> Any:
        kind = self.arrow.field(name).type
        kinds = types_in(values) - {type(None)}
        exact = (kinds == {int} and family(kind) == "number") or "map<" in str(kind)
        if not exact and not (pa.types.is_decimal(kind) and kinds == {int, Decimal}):
            return infer(name, values)
        # Inference would stop at 64-bit ints, and knows no maps.
        try:
            return pa.array(values, kind)
        except _REFUSALS as error:
            raise JobError(
                f"the column {name!r} has the type {kind}, and a value does not fit ({error})"
            ) from None

    def from_batch(self, batch: Any) -> Any:
        require_declared(batch_names(batch), self.names)
        return conform(batch, self.arrow)
