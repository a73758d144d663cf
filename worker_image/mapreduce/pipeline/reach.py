"""What a pipeline's functions can reach, as the named aspects of a step's fingerprint.

cloudpickle's bytes differ from one process to the next, so this walks the loaded functions. It
leaves out file names and line numbers, and so comments and layout.
"""

import dis
import functools
import inspect
import io
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from types import CodeType, FunctionType, ModuleType
from typing import Any, TypeVar

import cloudpickle

from mapreduce import task
from mapreduce.pipeline import records
from mapreduce.pipeline.operation import Operation
from mapreduce.usercode.digest import digest
from mapreduce.usercode.fingerprint import OPERATIONS, Reach
from mapreduce.usercode.syntax import Uses

_CODE_FIELDS = (
    *("code", "consts", "names", "varnames", "freevars", "cellvars", "flags", "exceptiontable"),
    *("argcount", "posonlyargcount", "kwonlyargcount"),
)
_UNKNOWN = "the code imports by a name that it works out, so it may have"
_UNREADABLE = "a value that the functions use cannot be compared, so it may have"
_BOOKKEEPING = {"__dict__", "__weakref__", "__firstlineno__", "__slotnames__", "_abc_impl"}


def is_importable(value: Any) -> bool:
    """Whether a worker finds this function or class by its name, so that it needs no copy."""
    module = getattr(value, "__module__", None) or "__main__"
    found: Any = sys.modules.get(module)
    for name in value.__qualname__.split("."):
        found = getattr(found, name, None)
    return found is value and module != "__main__"


def is_cached(value: Any) -> bool:
    """`functools.cache` has its function pickled by name, which cloudpickle leaves as it is."""
    return isinstance(value, functools._lru_cache_wrapper)


def cached_again(function: Any, parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


def _within(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _within(constant)


def imports_in(code: CodeType) -> Iterator[str]:
    """For `from a import b` it gives `a` and `a.b`, though b may be no module."""
    module = ""
    for instruction in dis.get_instructions(code):
        if instruction.opname == "IMPORT_NAME":
            yield (module := instruction.argval)
        elif instruction.opname == "IMPORT_FROM":
            yield f"{module}.{instruction.argval}"


def variables(function: FunctionType) -> dict[str, Any]:
    """The globals that it names, the variables that it closes over, and its defaults."""
    code, known = function.__code__, function.__globals__
    uses = (use for inner in _within(code) for use in dis.get_instructions(inner))
    names = [use.argval for use in uses if use.opname.endswith(("_GLOBAL", "LOAD_NAME"))]
    if {"globals", "eval", "exec"} & set(names):
        names += [name for name in sorted(known) if not name.startswith("__")]
    found = {name: known[name] for name in names if name in known}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # It has no value yet.
            found[name] = cell.cell_contents
    parameters = reversed(code.co_varnames[: code.co_argcount])
    found.update(zip(parameters, reversed(function.__defaults__ or ()), strict=False))
    return found | (function.__kwdefaults__ or {})


def reach_of(operations: Sequence[Operation]) -> Reach:
    walk = _Walk()
    try:
        chain = [(each.kind, walk.digest(each.argument)) for each in operations]
    except Exception:  # Not all that was unpickled can be pickled again.
        return Reach([(_UNREADABLE, os.urandom(8))], Uses(params={"*"}))
    aspects = [*walk.aspects, (OPERATIONS, chain)]
    return Reach(aspects, walk.uses)


def _note_task_reads(code: CodeType, names: set[str], uses: Uses) -> None:
    """`names` are those under which the code may have `task`."""
    steps = [(each.opname.replace("METHOD", "ATTR"), each.argval) for each in dis.Bytecode(code)]
    for at, (operation, argument) in enumerate(steps):
        following = steps[at + 1 : at + 5]
        if argument == "params" and operation in ("LOAD_ATTR", "IMPORT_FROM"):
            uses.params.add(_key_looked_up(following))
        elif operation == "IMPORT_FROM":
            is_renamed = argument == "task" and following[0][1] != "task"
            uses.task.add("*" if is_renamed else argument)
        elif "LOAD_" in operation and operation not in ("LOAD_CONST", "LOAD_CLOSURE"):
            # One instruction may load two variables.
            loaded = argument if isinstance(argument, tuple) else (argument,)
            if names.intersection(loaded):
                is_attribute = following[0][0] == "LOAD_ATTR" and loaded[-1] in names
                uses.task.add(following[0][1] if is_attribute else "*")


def _key_looked_up(steps: list[tuple[str, Any]]) -> str:
    """Of `["key"]`, `.get("key")` or `.get("key", CONSTANT)`. For anything else, `*`."""
    match steps:
        case [("LOAD_CONST", str(key)), ("BINARY_SUBSCR", _), *_]:
            return key
        case [("LOAD_ATTR", "get"), ("LOAD_CONST", str(key)), *rest]:
            operations = [operation for operation, _ in rest if operation != "LOAD_CONST"]
            return key if operations[:1] in (["PRECALL"], ["CALL"]) else "*"
    return "*"


class _Walk:
    def __init__(self) -> None:
        self.aspects: list[tuple[str, object]] = []
        self.uses = Uses()
        self._numbers: dict[int, int] = {}

    def digest(self, value: Any) -> str:
        pickler = _Pickler(file := io.BytesIO())
        pickler.walk = self
        pickler.dump(value)
        return digest(file.getvalue())

    def stand_in(self, value: Any) -> object:
        """What is pickled in place of a value whose own pickle is not stable, or None."""
        if type(value) in (set, frozenset):
            return type(value).__name__, *sorted(map(self.digest, value))
        if isinstance(value, CodeType):
            self.uses.imports.update(imports_in(value))
            if {"import_module", "__import__"} & set(value.co_names):
                self.aspects.append((_UNKNOWN, os.urandom(8)))
            return tuple(self.digest(getattr(value, f"co_{name}")) for name in _CODE_FIELDS)
        if is_cached(value) and not is_importable(value):
            return self.digest(value.__wrapped__)
        if isinstance(value, TypeVar):
            return repr(value)
        if value is task:  # Within another value, such as a partial's arguments.
            self.uses.task.add("*")
        if isinstance(value, ModuleType) and sys.modules.get(value.__name__) is value:
            self.uses.imports.update(
                n for n in sys.modules if f"{n}.".startswith(f"{value.__name__}.")
            )
            return value.__name__
        if not (isinstance(value, FunctionType | type) or is_cached(value)):
            return None
        if is_importable(value) or value.__module__ == "builtins":
            self.uses.imports.add(value.__module__)
            return f"{value.__module__}:{value.__qualname__}"
        if id(value) not in self._numbers:
            self._numbers[id(value)] = len(self._numbers)
            self._add_class(value) if inspect.isclass(value) else self._add_function(value)
        return self._numbers[id(value)]

    def _add_function(self, function: Any) -> None:
        name, found = function.__name__, variables(function)
        held = {each: task.__name__ for each, value in found.items() if value is task}
        found |= held
        self.uses.imports.update(held.values())
        for code in _within(function.__code__):
            _note_task_reads(code, {"task", *held}, self.uses)
        own = (function.__code__, list(found), vars(function), function.__annotations__)
        title = "a lambda" if name == "<lambda>" else f"the function `{name}`"
        self.aspects.append((title, [name, *map(self.digest, own)]))
        self.aspects += [(f"the value of `{n}`", self.digest(value)) for n, value in found.items()]

    def _add_class(self, kind: type) -> None:
        members = [(n, self.digest(v)) for n, v in vars(kind).items() if n not in _BOOKKEEPING]
        own = records.class_names.get(kind), self.digest((type(kind), kind.__bases__))
        self.aspects.append((f"the class `{kind.__name__}`", (own, sorted(members))))


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    walk: _Walk

    def persistent_id(self, value: Any) -> object:
        found = self.walk.stand_in(value)
        return None if found is None else repr(found)
