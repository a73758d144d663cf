"""The types that a job knows for its columns, which Python's values cannot state.

A column takes a known type only if all its values fit, but no task sees them all. So each block
keeps a `TypeChoice`, and choices combine to what one block of all the values would have given.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import pyarrow as pa

from mapreduce.arrow.from_python import column_of
from mapreduce.arrow.types import (
    MAX_STRUCT_FIELDS,
    MixedTypesError,
    family,
    is_extension,
    keys_and_items,
    list_like,
    load_schema,
    widest,
    without_encodings,
)
from mapreduce.protocol.known_columns import KnownColumn

_CHOICE = b"mapreduce.choice"


class TypeChoice(NamedTuple):
    plain: Any
    """The type that the values state by themselves."""
    named: Sequence[Any] = ()
    """The known types of the column's name that every value fits, best first."""
    vectors: Sequence[Any] = ()
    """Likewise, the known lists of floats of any name."""

    @property
    def type(self) -> Any:
        is_vector = family(self.plain) == "list" and pa.types.is_floating(self.plain.value_type)
        for known in (*self.named, *(self.vectors if is_vector else ())):
            with suppress(MixedTypesError):
                return _known_type_for(self.plain, known)
        return self.plain

    def combined(self, name: str, other: "TypeChoice") -> "TypeChoice":
        def shared(ours: Sequence[Any], theirs: Sequence[Any]) -> list[Any]:
            # A batch, or a part that is kept, has only its own type, which it fits.
            return [
                k
                for k in ours or theirs
                if k in (*ours, self.plain) and k in (*theirs, other.plain)
            ]

        plain = widest(name, (self.plain, other.plain))
        return TypeChoice(
            plain, shared(self.named, other.named), shared(self.vectors, other.vectors)
        )

    def field(self, name: str) -> Any:
        if not self.named and not self.vectors:
            return pa.field(name, self.plain)
        kinds = [("", self.plain), *(("named", kind) for kind in self.named)]
        kinds += [("vector", kind) for kind in self.vectors]
        return pa.field(name, self.type, metadata={_CHOICE: bytes(pa.schema(kinds).serialize())})

    @classmethod
    def of(cls, field: Any) -> "TypeChoice":
        if (stored := (field.metadata or {}).get(_CHOICE)) is None:
            return cls(field.type)
        plain, *known = load_schema(stored)
        named, vectors = ([f.type for f in known if f.name == role] for role in ("named", "vector"))
        return cls(plain.type, named, vectors)


class KnownTypes:
    def __init__(self, columns: Sequence[KnownColumn] = ()) -> None:
        self.current_names = list({column.name: 0 for column in columns if column.is_current})
        found = defaultdict(list)
        for column in columns:
            found[column.name].append(without_encodings(load_schema(column.schema).types[0]))
        self._named: dict[str, list[Any]] = {}
        for name, kinds in found.items():
            with suppress(MixedTypesError):
                kinds.insert(0, widest(name, kinds))
            self._named[name] = _distinct(kind for kind in kinds if not pa.types.is_null(kind))
        vectors = (kind for kinds in self._named.values() for kind in kinds if _is_vector(kind))
        self._vectors = _distinct(vectors)

    def rows_column(self, name: str, rows: Sequence[Any]) -> tuple[Any, TypeChoice]:
        """For values that may be dicts, whose fields would be columns in the output."""
        fields = pa.struct({field: kinds[0] for field, kinds in self._named.items() if kinds})
        return self.column(name, rows, fields)

    def column(self, name: str, values: Sequence[Any], *others: Any) -> tuple[Any, TypeChoice]:
        """`others` are types to try after those that are known by this name."""
        column = column_of(name, values)
        named = list(filter(column.fits, [*self._named.get(name, ()), *others]))
        vectors = list(filter(column.fits, self._vectors))
        # A known struct stays one, however wide.
        is_wide = named and named[0].num_fields > MAX_STRUCT_FIELDS
        choice = TypeChoice(named[0] if is_wide else column.type, named, vectors)
        return column.array(choice.type), choice


def _distinct(kinds: Iterable[Any]) -> list[Any]:
    return list({str(kind): kind for kind in kinds}.values())


def _is_vector(kind: Any) -> bool:
    kind = kind.storage_type if is_extension(kind) else kind
    return family(kind) == "list" and kind.value_type in (pa.float32(), pa.float16())


def _known_type_for(plain: Any, known: Any) -> Any:
    """The known type, for values that fit it. A struct has the fields that the values have."""
    if pa.types.is_null(known):
        return plain
    if pa.types.is_null(plain):
        return known
    if family(known) == "list":
        return list_like(known, _known_type_for(plain.value_type, known.value_type))
    if pa.types.is_map(known):
        key, item = keys_and_items("", plain)
        return pa.map_(_known_type_for(key, known.key_type), _known_type_for(item, known.item_type))
    if pa.types.is_struct(known):
        if not pa.types.is_struct(plain):
            raise MixedTypesError("", plain, known)
        kinds = {field.name: field.type for field in known}
        return pa.struct(
            {f.name: _known_type_for(f.type, kinds.get(f.name, pa.null())) for f in plain}
        )
    return known
