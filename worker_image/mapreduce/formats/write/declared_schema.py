"""The columns that `output.schema` declares."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

import pyarrow as pa

from mapreduce.arrow.from_python import column_of
from mapreduce.arrow.types import REFUSALS
from mapreduce.errors import JobError
from mapreduce.formats.write.pairs_as_rows import Columns, all_none
from mapreduce.formats.write.schema import batch_of, conform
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
        self._require_declared(present)
        arrays = {
            name: column_of(name, values).array(self.arrow.field(name).type)
            for name, values in present.items()
        }
        return conform(batch_of(arrays, rows), self.arrow)

    def from_batch(self, batch: Any) -> Any:
        self._require_declared(batch.schema.names)
        return conform(batch, self.arrow)

    def _require_declared(self, names: Iterable[str]) -> None:
        if extra := [name for name in names if name not in self.names]:
            raise JobError(
                f"a row has the column {extra[0]!r}, which is not in output.schema "
                f"({', '.join(self.names)})"
            )
