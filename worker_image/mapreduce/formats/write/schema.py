"""An output's columns: declared in the manifest, or unified from its rows."""

import re
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

import pyarrow as pa

from mapreduce.arrow.from_python import column_of, convert
from mapreduce.arrow.known_types import Choice, KnownTypes
from mapreduce.arrow.types import REFUSALS
from mapreduce.errors import JobError
from mapreduce.formats.write.rows import Columns, all_none, batch_names, require_declared
from mapreduce.spec import Column


def parse_type(text: str) -> Any:
    text = text.strip()
    if match := re.fullmatch(r"timestamp\[(\w+), *(?:tz=)?(.+)\]", text):
        return pa.timestamp(match[1], match[2])
    if match := re.fullmatch(r"decimal(128|256)?\((\d+), *(\d+)\)", text):
        return (pa.decimal256 if match[1] == "256" else pa.decimal128)(int(match[2]), int(match[3]))
    if match := re.fullmatch(r"(large_)?list<(?:(?:item|element): *)?(.+)>", text):
        return (pa.large_list if match[1] else pa.list_)(parse_type(match[2]))
    if match := re.fullmatch(r"fixed_size_list<(?:(?:item|element): *)?(.+)>\[(\d+)\]", text):
        return pa.list_(parse_type(match[1]), int(match[2]))
    if match := re.fullmatch(r"fixed_size_binary\[(\d+)\]", text):
        return pa.binary(int(match[1]))
    if match := re.fullmatch(r"map<(.+)>", text):
        key, item = _split_arguments(match[1])
        return pa.map_(parse_type(key), parse_type(item))
    if match := re.fullmatch(r"struct<(.+)>", text):
        fields = (field.split(":", 1) for field in _split_arguments(match[1]))
        return pa.struct([(name.strip(), parse_type(kind)) for name, kind in fields])
    return pa.uuid() if text == "uuid" else pa.type_for_alias(text)


def _split_arguments(text: str) -> list[str]:
    arguments, depth = [""], 0
    for character in text:
        depth += (character in "<[(") - (character in ">])")
        if character == "," and depth == 0:
            arguments.append("")
        else:
            arguments[-1] += character
    return arguments


def infer(columns: Columns, rows: int, known: KnownTypes) -> Any:
    """A batch whose schema also says which other types it could have, for `unify`."""
    built = {name: known.column(name, values) for name, values in columns.items()}
    if not built:
        return batch_of({}, rows)
    schema = pa.schema([choice.field(name) for name, (_, choice) in built.items()])
    return pa.RecordBatch.from_arrays([array for array, _ in built.values()], schema=schema)


def unify(schemas: Iterable[Any]) -> Any:
    """Every column, in the order of first appearance, with a type that holds all its values."""
    fields: dict[str, Any] = {}
    for field in chain.from_iterable(schemas):
        name = field.name
        if not field.equals(before := fields.setdefault(name, field), check_metadata=True):
            fields[name] = Choice.of(before).combined(name, Choice.of(field)).field(name)
    return pa.schema(fields.values())


def conform(batch: Any, schema: Any) -> Any:
    """The batch with the schema's columns. Those that it lacks are null."""
    if batch.schema.equals(schema):
        return batch
    present = dict(zip(batch.schema.names, batch.columns, strict=True))
    nothing = pa.nulls(batch.num_rows)
    arrays = [convert(f.name, present.get(f.name, nothing), f.type) for f in schema]
    return pa.RecordBatch.from_arrays(arrays, schema=schema)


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
            except REFUSALS:
                raise JobError(
                    f"output.schema[{number}].type: {column.type!r}, for the column "
                    f"{column.name!r}, is not an Arrow type such as int64, double, string, bool, "
                    "date32, timestamp[us], decimal128(10, 2), list<string> or "
                    "fixed_size_list<float32>[384]"
                ) from None
        self.names = list(types)
        self.arrow = pa.schema(types)

    def from_columns(self, columns: Columns, rows: int) -> Any:
        # A pair with no value has no column to declare.
        present = dict(columns)
        if "value" in present and all_none(present["value"]):
            del present["value"]
        require_declared(list(present), self.names)
        arrays = {
            name: column_of(name, values).array(self.arrow.field(name).type)
            for name, values in present.items()
        }
        return conform(batch_of(arrays, rows), self.arrow)

    def from_batch(self, batch: Any) -> Any:
        require_declared(batch_names(batch), self.names)
        return conform(batch, self.arrow)
