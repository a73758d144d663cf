"""Records between steps. The engine's own values would lose their classes, so each is a pickle."""

import io
import pickle
from collections.abc import Iterator
from enum import Enum
from typing import Any
from zoneinfo import ZoneInfo

classes: dict[str, type] = {}
"""Those that travelled by value, as a script's own do, so that no import can find them."""
class_names: dict[type, str] = {}

SCALARS = frozenset({type(None), bool, int, float, str, bytes})


def class_named(name: str) -> type:
    return classes[name]


class RecordPickler(pickle.Pickler):
    names = class_names
    """Replaced by a caller that has a table of its own."""

    def reducer_override(self, value: Any) -> Any:
        # The pickles of these two would call `getattr`, which no caller allows in results.
        if isinstance(value, Enum):
            return type(value), (value.value,)
        if isinstance(value, ZoneInfo) and value.key:
            return ZoneInfo, (value.key,)
        if isinstance(value, type) and value in self.names:
            return class_named, (self.names[value],)
        return NotImplemented


_idle: list[tuple[io.BytesIO, RecordPickler]] = []
"""Making a pickler costs more than a small record does. Threads and nested calls each take one."""


def pack(record: Any, pickler_class: type[RecordPickler] = RecordPickler) -> bytes:
    if type(record) in SCALARS:
        return pickle.dumps(record, 5)
    idle = _idle if pickler_class is RecordPickler else []
    try:
        file, pickler = idle.pop()
    except IndexError:
        pickler = pickler_class(file := io.BytesIO(), 5)
        # With a memo, the bytes would depend on which equal objects happen to be one object.
        pickler.fast = True
    pickler.dump(record)
    packed = file.getvalue()
    file.seek(0)
    file.truncate()
    idle.append((file, pickler))
    return packed


class KeyRecords:
    """A key's records, unpacked as they are read. The engine refuses a second pass over them."""

    def __init__(self, packed: Iterator[bytes]) -> None:
        self._packed = packed

    def __iter__(self) -> Iterator[Any]:
        return map(pickle.loads, self._packed)

    def __next__(self) -> Any:
        return pickle.loads(next(self._packed))
