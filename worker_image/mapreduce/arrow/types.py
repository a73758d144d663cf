"""Arrow types: their families, and the one type that holds the values of two."""

from collections.abc import Iterable
from functools import lru_cache, reduce
from typing import Any

import pyarrow as pa

from mapreduce.errors import JobError

MAX_STRUCT_FIELDS = 1000
"""Dicts with more different keys than this are a map, whose size follows their items."""
REFUSALS = (pa.ArrowException, OverflowError, TypeError, ValueError)
ADVICE = "yield one type in each column, or set output.format to jsonl"

_is = pa.types
_FAMILIES = {
    "number": (_is.is_integer, _is.is_floating, _is.is_decimal),
    "text": (_is.is_string, _is.is_large_string, _is.is_string_view),
    "bytes": (_is.is_binary, _is.is_large_binary, _is.is_fixed_size_binary, _is.is_binary_view),
    "list": (_is.is_list, _is.is_large_list, _is.is_fixed_size_list),
    "struct": (_is.is_struct,),
    "timestamp": (_is.is_timestamp,),
    "date": (_is.is_date,),
    "time": (_is.is_time,),
    "duration": (_is.is_duration,),
    "map": (_is.is_map,),
}
_family_by_id: dict[int, str] = {}


class MixedTypesError(JobError):
    def __init__(self, name: str, one: object, other: object, advice: str = ADVICE) -> None:
        super().__init__(f"the column {name!r} holds both {one} and {other}: {advice}")
        self.types = one, other


def family(kind: Any) -> str:
    """Values move between types of one family, where nothing is lost."""
    if kind.id not in _family_by_id:
        found = (name for name, tests in _FAMILIES.items() if any(test(kind) for test in tests))
        _family_by_id[kind.id] = next(found, "")
    return _family_by_id[kind.id]


def is_extension(kind: Any) -> bool:
    return isinstance(kind, pa.BaseExtensionType)


def is_list_view(kind: Any) -> bool:
    return bool(_is.is_list_view(kind) or _is.is_large_list_view(kind))


def list_like(kind: Any, item: Any) -> Any:
    """The same kind of list, of other items."""
    if _is.is_fixed_size_list(kind):
        return pa.list_(item, kind.list_size)
    return pa.large_list(item) if _is.is_large_list(kind) else pa.list_(item)


def has_encodings(kind: Any) -> bool:
    """Whether it is or holds a dictionary or a view, whose slices carry all that they point to."""
    if _is.is_dictionary(kind) or _is.is_string_view(kind) or _is.is_binary_view(kind):
        return True
    inner = (kind.field(number).type for number in range(kind.num_fields))
    return is_list_view(kind) or any(map(has_encodings, inner))


def without_encodings(kind: Any) -> Any:
    """Without what only says how Arrow laid out the values, or that there were no nulls."""
    if _is.is_dictionary(kind):
        return without_encodings(kind.value_type)
    if _is.is_string_view(kind) or _is.is_binary_view(kind):
        return pa.string() if family(kind) == "text" else pa.binary()
    if family(kind) == "list" or is_list_view(kind):
        return list_like(kind, without_encodings(kind.value_type))
    if _is.is_struct(kind):
        return pa.struct([(field.name, without_encodings(field.type)) for field in kind])
    if _is.is_map(kind):
        return pa.map_(without_encodings(kind.key_type), without_encodings(kind.item_type))
    return kind


def items_of(lists: Any) -> Any:
    """`flatten`, which fails where there are no items and their type has an extension."""
    if lists.value_lengths().sum().as_py():
        return lists.flatten()
    return pa.nulls(0, lists.type.value_type)


def pair_lists(maps: Any) -> Any:
    """As lists of structs. Arrow's own cast miscounts nested items of the type null."""
    kind, buffers = pa.list_(maps.type.field(0)), maps.buffers()[:2]
    return pa.Array.from_buffers(
        kind, len(maps), buffers, offset=maps.offset, children=[maps.values]
    )


def load_schema(stored: bytes) -> Any:
    return pa.ipc.read_schema(pa.py_buffer(stored)) if stored else pa.schema([])


def no_rows(schema: Any) -> Any:
    return pa.record_batch([pa.nulls(0, kind) for kind in schema.types], schema=schema)


def sparse_map(item: Any) -> Any:
    """What stands for a struct that is too wide. As there, None and a missing key are the same."""
    if _is.is_null(item):
        return pa.map_(pa.string(), item, keys_sorted=True)
    return pa.map_(pa.string(), pa.field("value", item, nullable=False), keys_sorted=True)


def is_sparse_map(kind: Any) -> bool:
    return bool(_is.is_map(kind) and kind == sparse_map(kind.item_type))


def keys_and_items(name: str, kind: Any) -> tuple[Any, Any]:
    """The types of a map's keys and items, or of a struct's if it were a map."""
    if _is.is_map(kind):
        return kind.key_type, kind.item_type
    return pa.string() if kind.num_fields else pa.null(), widest(name, (f.type for f in kind))


def widest(name: str, kinds: Iterable[Any]) -> Any:
    """The type for the values of them all. How the values were divided makes no difference."""
    return reduce(lambda one, other: _wider(name, one, other), kinds, pa.null())


def _wider(name: str, one: Any, other: Any) -> Any:
    if _is.is_null(one) or one == other:
        return other
    if _is.is_null(other):
        return one
    families = {family(one), family(other)}
    if families == {"list"}:
        item = _wider(name, one.value_type, other.value_type)
        alike = list_like(one, item) == list_like(other, item)
        return list_like(one, item) if alike else pa.list_(item)
    if families == {"struct"}:
        fields = {field.name: field.type for field in one}
        for field in other:
            before = fields.get(field.name, pa.null())
            fields[field.name] = _wider(f"{name}.{field.name}", before, field.type)
        if len(fields) > max(MAX_STRUCT_FIELDS, one.num_fields, other.num_fields):
            return sparse_map(widest(name, fields.values()))
        return pa.struct(fields)
    if families <= {"struct", "map"}:
        contents = zip(keys_and_items(name, one), keys_and_items(name, other), strict=True)
        key, item = (_wider(name, *both) for both in contents)
        return (
            sparse_map(item) if is_sparse_map(one) or is_sparse_map(other) else pa.map_(key, item)
        )
    if "" in families or len(families) > 1 or (wider := _wider_scalar(one, other)) is None:
        raise MixedTypesError(name, one, other)
    return wider


@lru_cache(maxsize=256)
def _wider_scalar(one: Any, other: Any) -> Any:
    if _is.is_decimal(one) != _is.is_decimal(other):
        return None
    if _is.is_integer(one) and _is.is_integer(other) and pa.uint64() in (one, other):
        return pa.uint64()  # Python's ints get this type only if no other holds them.
    if _is.is_timestamp(one) and one.tz and other.tz and one.tz != other.tz:
        one, other = pa.timestamp(one.unit, "UTC"), pa.timestamp(other.unit, "UTC")
    try:
        both = [pa.schema([("", kind)]) for kind in (one, other)]
        return pa.unify_schemas(both, promote_options="permissive").types[0]
    except REFUSALS:
        return None


def storable(kind: Any) -> Any:
    """Parquet has no struct without fields. An empty map is read as the same empty dict."""
    if not _is.is_nested(kind) or "struct<>" not in str(kind):
        return kind
    if _is.is_struct(kind):
        fields = [field.with_type(storable(field.type)) for field in kind]
        return pa.struct(fields) if fields else pa.map_(pa.string(), pa.string())
    if _is.is_map(kind):
        item = kind.item_field.with_type(storable(kind.item_type))
        return pa.map_(kind.key_field, item, kind.keys_sorted)
    return list_like(kind, storable(kind.value_type))
