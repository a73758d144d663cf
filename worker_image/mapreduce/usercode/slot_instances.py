"""Instances of stateless classes. Each is made once for a slot, and serves all of its tasks."""

import atexit
import inspect
from collections.abc import Collection
from typing import Any

from mapreduce import counting
from mapreduce.errors import JobError
from mapreduce.usercode.event_loop import closer_of, make_instance

_instances: dict[type, Any] = {}


def slot_instance(kind: type) -> Any:
    if kind not in _instances:
        close = getattr(kind, "close", None)
        if inspect.isgeneratorfunction(close) or inspect.isasyncgenfunction(close):
            raise JobError(
                "a stateless class is closed when its slot ends, so its close() cannot yield "
                "pairs: remove `stateless`, or the yield"
            )
        # What it counts would depend on the number of slots.
        counted = counting.counters.copy()
        _instances[kind] = make_instance(kind)
        counting.restore(counted)
        # Registered anew, so that it runs before the hooks of the libraries that the class uses.
        atexit.unregister(close_slot_instances)
        atexit.register(close_slot_instances)
    return _instances[kind]


def close_slot_instances(keep: Collection[object] = ()) -> None:
    for kind in [kind for kind in _instances if kind not in keep]:
        if close := closer_of(_instances.pop(kind)):
            close()
