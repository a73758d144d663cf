"""The functions, keys and options that a dataset's methods take: their types, and their checks."""

from collections.abc import AsyncIterable, Callable, Coroutine, Iterable
from typing import Any, Protocol, TypedDict, TypeVar

from mapreduce.pipeline.operation import Operation, getter
from mapreduce.spec import Mapper
from mapreduce_operator.pipeline.job import STEP_OPTIONS, checked
from mapreduce_operator.pipeline.places import call_text, written

T = TypeVar("T")
U = TypeVar("U")
Taken = TypeVar("Taken", contravariant=True)
Given = TypeVar("Given", covariant=True)

Field = str | int | tuple[str | int, ...]
"""A field's name, an index in a tuple, or several of these."""
Key = Callable[[T], Any] | Field | None
Later = Coroutine[Any, Any, U]
Several = Iterable[U] | AsyncIterable[U] | Later[Iterable[U]] | None


class Callee(Protocol[Taken, Given]):
    def __call__(self, record: Taken, /) -> Given: ...


Callback = type[Callee[T, U]] | Callable[[T], U]
"""A class with `__call__` is made once in each slot."""


class Options(TypedDict, total=False):
    """The fields of a mapper, and the `workers` and `cache` of its step."""

    concurrency: int
    rate_limit: str
    retries: int
    stateless: bool
    workers: dict[str, Any]
    cache: bool


def operation_of(kind: str, function: Any, options: Options) -> Operation:
    if not callable(function):
        raise TypeError(f"{kind}() takes a function or a class, not {type(function).__name__}")
    given = {name: value for name, value in options.items() if value is not None}
    if unknown := given.keys() - Options.__optional_keys__:
        known = ", ".join(Options.__annotations__)
        raise TypeError(f"{kind}() has no option {min(unknown)}: it takes {known}")
    if given.get("stateless") is True:  # The default, which must not overrule a neighbour.
        del given["stateless"]
    checked(Mapper, {"function": kind} | {n: v for n, v in given.items() if n not in STEP_OPTIONS})
    return written(kind, function, call_text(kind, function), given)


def key_operation(kind: str, method: str, key: Any) -> Operation:
    key = tuple(key) if isinstance(key, list) else key
    operation = written(kind, key, call_text(method, key))
    if operation.is_async or not (
        key is None or callable(key) or isinstance(key, str | int | tuple)
    ):
        raise TypeError(f"{method}() takes a plain function or a field's name, not {key!r}")
    return operation


def function_of(key: Any) -> Callable[[Any], Any]:
    if key is None:
        return lambda record: record
    function: Callable[[Any], Any] = key if callable(key) else getter(key)
    return function
