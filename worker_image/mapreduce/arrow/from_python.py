"""Python values as an Arrow column.

Arrow's own inference blends types silently (True beside a float, text beside bytes), drops
nanoseconds, and knows no maps. So values are taken apart here, into lists, dicts and scalars of one
type, and Arrow sees only those scalars.
"""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from functools import cached_property
from itertools import chain, repeat
from typing import Any

import numpy as np
import pyarrow as pa

from mapreduce.arrow.buffers import from_numbers
from mapreduce.arrow.casts import arrow_can_cast, compute, without_overflow
from mapreduce.arrow.scalars import cast_exactly, scalar_array
from mapreduce.arrow.to_python import to_python
from mapreduce.arrow.types import (
    ADVICE,
    MAX_STRUCT_FIELDS,
    REFUSALS,
    MixedTypesError,
    family,
    is_extension,
    is_list_view,
    is_sparse_map,
    sparse_map,
    widest,
    without_encodings,
)
from mapreduce.errors import JobError
from mapreduce.values import SparseColumn, describe

_LISTS = (list, tuple, set, frozenset, np.ndarray)
_TUPLE_ADVICE = "a tuple is stored as a list, so yield None and a dict with a field for each item"


class PythonColumn(ABC):
    """Values that have been taken apart. `name` is for messages."""

    def __init__(self, name: str, values: Any, kinds: set[type]) -> None:
        self.name, self._values, self._kinds = name, values, kinds

    @property
    @abstractmethod
    def type(self) -> Any:
        """The type that the values state by themselves."""

    def fits(self, known: Any) -> bool:
        """Whether reading that type would give these very values. A struct may have new fields."""
        try:
            return pa.types.is_null(known) or self._fits(known)
        except (JobError, *REFUSALS):
            return False

    def array(self, kind: Any) -> Any:
        try:
            return self._array(kind)
        except REFUSALS as error:
            raise self._does_not_fit(kind, f" ({error})") from None

    @abstractmethod
    def _fits(self, known: Any) -> bool: ...

    @abstractmethod
    def _array(self, kind: Any) -> Any: ...

    def _does_not_fit(self, kind: Any, cause: str = "") -> JobError:
        cause = cause or f": {describe(self._values[0])}"
        return JobError(
            f"the column {self.name!r} has the type {kind}, and a value does not fit{cause}"
        )


def column_of(name: str, values: Any) -> PythonColumn:
    if isinstance(values, np.ndarray):
        return _Scalars(name, values, {np.ndarray})
    if isinstance(values, SparseColumn):
        filled = values.by_row
        return _WithNulls(column_of(name, list(filled.values())), list(filled), len(values))
    kinds = set(map(type, values))
    if np.ndarray in kinds and 0 in map(getattr, values, repeat("ndim"), repeat(1)):
        values = [value.item() if getattr(value, "ndim", 1) == 0 else value for value in values]
        kinds = set(map(type, values))
    has_nulls = type(None) in kinds
    kinds.discard(type(None))
    shapes = {
        _Dicts if issubclass(kind, dict) else _Lists if issubclass(kind, _LISTS) else _Scalars: kind
        for kind in kinds
    }
    if len(shapes) > 1:
        raise MixedTypesError(name, *sorted(kind.__name__ for kind in shapes.values())[:2])
    shape = next(iter(shapes), _Scalars)
    if shape is _Scalars or not has_nulls:
        return shape(name, values, kinds)
    rows = [row for row, value in enumerate(values) if value is not None]
    return _WithNulls(shape(name, [values[row] for row in rows], kinds), rows, len(values))


class _WithNulls(PythonColumn):
    """The values of some rows. The other rows are null."""

    def __init__(self, present: PythonColumn, rows: list[int], length: int) -> None:
        super().__init__(present.name, (), set())
        self._present, self._rows, self._length = present, rows, length

    @property
    def type(self) -> Any:
        return self._present.type

    def _fits(self, known: Any) -> bool:
        return self._present.fits(known)

    def _array(self, kind: Any) -> Any:
        sources = np.full(self._length, -1)
        sources[self._rows] = np.arange(len(self._rows))
        return self._present.array(kind).take(from_numbers(sources, sources >= 0))


class _Scalars(PythonColumn):
    @cached_property
    def _exact(self) -> dict[str, list[Any]]:
        """What was made of the values to see that they fit a type."""
        return {}

    @cached_property
    def _by_kind(self) -> dict[type, Any]:
        """For each Python type, an array that is null where the value has another."""
        return {kind: self._plain(kind) for kind in sorted(self._kinds, key=str)}

    def _plain(self, kind: type) -> Any:
        values = self._values
        if len(self._kinds) > 1:
            values = [value if type(value) is kind else None for value in values]
        try:
            return scalar_array(self.name, kind, values)
        except UnicodeEncodeError as error:
            around = error.object[max(0, error.start - 20) : error.end + 20]
            raise JobError(
                f"the column {self.name!r} holds a lone surrogate, which UTF-8 cannot encode, in "
                f"{around!r}: remove it, or yield the text as bytes"
            ) from None
        except REFUSALS as error:
            raise JobError(
                f"the column {self.name!r} holds {kind.__name__} values that Arrow cannot hold "
                f"({error}): {ADVICE}"
            ) from None

    @cached_property
    def type(self) -> Any:
        return widest(self.name, (array.type for array in self._by_kind.values()))

    def _fits(self, known: Any) -> bool:
        if str(known) not in self._exact:
            arrays = [cast_exactly(kind, array, known) for kind, array in self._by_kind.items()]
            if any(array is None for array in arrays):
                return False
            self._exact[str(known)] = arrays
        return True

    def _array(self, kind: Any) -> Any:
        if not self._kinds:
            return pa.nulls(len(self._values), kind)
        if self._kinds <= {int, Decimal} and int in self._kinds and pa.types.is_decimal(kind):
            return pa.array(self._values, kind)  # It may hold more than 64 bits.
        arrays = self._exact.get(str(kind)) or [
            convert(self.name, array, kind) for array in self._by_kind.values()
        ]
        return arrays[0] if len(arrays) == 1 else compute().coalesce(*arrays)


class _Lists(PythonColumn):
    @cached_property
    def _items(self) -> PythonColumn:
        lists = self._values
        if self._kinds & {set, frozenset}:  # Their own order may differ from process to process.
            lists = [sorted(v, key=repr) if isinstance(v, set | frozenset) else v for v in lists]
        if np.ndarray in self._kinds and (lists := list(filter(len, lists))):
            forms = {(v.dtype, v.ndim) if isinstance(v, np.ndarray) else None for v in lists}
            if len(forms) == 1 and (form := forms.pop()) and form[0].kind != "O" and form[1] == 1:
                return column_of(self.name, np.concatenate(lists))
        return column_of(self.name, list(chain.from_iterable(lists)))

    @cached_property
    def type(self) -> Any:
        try:
            return pa.list_(self._items.type)
        except MixedTypesError as error:
            if self._kinds == {tuple}:
                raise MixedTypesError(self.name, *error.types, _TUPLE_ADVICE) from None
            raise

    def _have_length_of(self, kind: Any) -> bool:
        is_fixed = pa.types.is_fixed_size_list(kind)
        return not is_fixed or set(map(len, self._values)) == {kind.list_size}

    def _fits(self, known: Any) -> bool:
        if is_extension(known):
            return self._fits(known.storage_type)
        is_list = family(known) == "list"
        return is_list and self._have_length_of(known) and self._items.fits(known.value_type)

    def _array(self, kind: Any) -> Any:
        if is_extension(kind):
            return kind.wrap_array(self._array(kind.storage_type))
        if pa.types.is_map(kind):  # Lists of pairs, as Arrow itself gives a map.
            return pa.array(self._values, kind)
        if family(kind) != "list":
            raise self._does_not_fit(kind)
        if not self._have_length_of(kind):
            raise self._does_not_fit(kind, f": a list does not have {kind.list_size} items")
        items = self._items.array(kind.value_type)
        if pa.types.is_fixed_size_list(kind):
            return pa.Array.from_buffers(kind, len(self._values), [None], children=[items])
        lists = pa.LargeListArray if pa.types.is_large_list(kind) else pa.ListArray
        return lists.from_arrays(_offsets(self._values), items, kind)


def _offsets(containers: Sequence[Any]) -> Any:
    lengths = np.fromiter(chain([0], map(len, containers)), np.int64, len(containers) + 1)
    return from_numbers(lengths.cumsum())


class _Dicts(PythonColumn):
    @cached_property
    def _names(self) -> list[Any]:
        return list(dict.fromkeys(chain.from_iterable(self._values)))

    @cached_property
    def _has_text_keys(self) -> bool:
        return all(isinstance(name, str) for name in self._names)

    @cached_property
    def _fields(self) -> dict[str, PythonColumn]:
        dicts, prefix = self._values, f"{self.name}."
        if len(dicts) * len(self._names) <= 8 * sum(map(len, dicts)):
            return {
                name: column_of(prefix + name, list(map(dict.get, dicts, repeat(name))))
                for name in self._names
            }
        rows: dict[str, list[int]] = defaultdict(list)
        for row, each in enumerate(dicts):
            for name in each:
                rows[name].append(row)
        return {
            name: _WithNulls(column_of(prefix + name, [dicts[n][name] for n in at]), at, len(dicts))
            for name, at in rows.items()
        }

    @cached_property
    def _keys(self) -> PythonColumn:
        return column_of(self.name, list(chain.from_iterable(self._values)))

    @cached_property
    def _items(self) -> PythonColumn:
        return column_of(self.name, list(chain.from_iterable(map(dict.values, self._values))))

    @cached_property
    def type(self) -> Any:
        if None in self._names:
            raise JobError(f"the column {self.name!r} holds a dict with the key None: {ADVICE}")
        if not self._has_text_keys:
            return pa.map_(self._keys.type, self._items.type)
        if len(self._names) > MAX_STRUCT_FIELDS:
            return sparse_map(self._items.type)
        return pa.struct({name: field.type for name, field in self._fields.items()})

    def _fits(self, known: Any) -> bool:
        if pa.types.is_map(known):
            return self._keys.fits(known.key_type) and self._items.fits(known.item_type)
        if not pa.types.is_struct(known) or not self._has_text_keys:
            return False
        if len(self._names) > MAX_STRUCT_FIELDS and set(self._names) - {f.name for f in known}:
            return False
        return all(self._fields[f.name].fits(f.type) for f in known if f.name in self._fields)

    def _array(self, kind: Any) -> Any:
        if is_sparse_map(kind):
            kept = [{k: v for k, v in sorted(d.items()) if v is not None} for d in self._values]
            return _Dicts(self.name, kept, self._kinds)._map(kind)
        if pa.types.is_map(kind):
            return self._map(kind)
        if not pa.types.is_struct(kind):
            raise self._does_not_fit(kind)
        extra = set(self._names).difference(field.name for field in kind)
        # Another struct may have been given fields that are null throughout.
        if extra := {name for name in extra if any(d.get(name) is not None for d in self._values)}:
            raise self._does_not_fit(kind, f": it has the field {min(extra, key=repr)!r}")
        fields, rows = self._fields, len(self._values)
        arrays = [
            fields[f.name].array(f.type) if f.name in fields else pa.nulls(rows, f.type)
            for f in kind
        ]
        return pa.Array.from_buffers(kind, rows, [None], children=arrays)

    def _map(self, kind: Any) -> Any:
        keys, items = self._keys.array(kind.key_type), self._items.array(kind.item_type)
        return pa.MapArray.from_arrays(_offsets(self._values), keys, items, kind)


def convert(name: str, array: Any, kind: Any) -> Any:
    """The array with another type. Text is parsed, and any other value must fit."""
    if array.type == kind:
        return array
    if array.null_count == len(array):
        return pa.nulls(len(array), kind)
    if pa.types.is_dictionary(array.type):
        # Arrow cannot take from views, which is how Polars holds its categories.
        values = convert(name, array.dictionary, without_encodings(array.type))
        return convert(name, values.take(array.indices), kind)
    if is_extension(array.type):
        return convert(name, array.storage, kind)
    problem = ""
    try:
        if is_extension(kind):
            return kind.wrap_array(convert(name, array, kind.storage_type))
        if family(array.type) == "text" and family(kind) != "text":
            # As CSV gives them: an empty field is null.
            if family(kind) != "bytes":
                array = compute().if_else(compute().equal(array, ""), None, array)
            return array.cast(kind)
        if pa.types.is_integer(array.type) and pa.types.is_decimal(kind):
            return array.cast(pa.decimal128(20, 0)).cast(kind)
        is_nested = family(array.type) in ("list", "struct", "map") or is_list_view(array.type)
        if arrow_can_cast(array.type, kind):
            with suppress(*REFUSALS if is_nested else ()):
                return without_overflow(array, array.cast(kind))
        if is_nested:  # Slower, but right for any shape.
            return column_of(name, to_python(array)).array(kind)
    except REFUSALS as error:
        problem = f" ({error})"
    raise JobError(
        f"the column {name!r} has the type {kind}, and a row holds a value of type {array.type} "
        f"that does not fit{problem or ': ' + describe(array.drop_null()[0].as_py())}"
    )
