"""Makes one mapper or reducer of a list of operations.

It writes the nested loop that a person would, so a chain of operations costs a record only the
calls of the user's functions. A line's number then tells which operation failed.
"""

import functools
import inspect
import itertools
import pickle
import threading
from collections.abc import Callable, Coroutine, Mapping, Sequence
from types import CoroutineType, GeneratorType
from typing import Any, NoReturn, cast

from mapreduce import counting, task
from mapreduce.errors import JobError
from mapreduce.formats.read.dict_rows import batch_rows
from mapreduce.pipeline import joining, keys, records, rows
from mapreduce.pipeline.operation import COUNTED, Operation, getter
from mapreduce.pipeline.operation_counts import FusedOperations, counted_indexes
from mapreduce.runner.yielded_batches import is_table
from mapreduce.shuffle.folds import fold
from mapreduce.shuffle.loops import is_list_of_scalars
from mapreduce.usercode.exceptions import FUSED, brief, set_place
from mapreduce.values import describe

# `{r}` is the record that a line takes, `{out}` the one that it gives, `{f}` its operation's
# argument, and `{call}` that argument called on the record.
LINES = {
    # A mapper or a reducer starts with one of these.
    "read": "{out} = value",
    "read_pair": "{out} = value if key is None else (key, value)",
    "read_any": "{out} = value if key is None or (type(key) is int and is_text[task.input_path])"
    " else (key, value)",
    "unpack": "{out} = loads(value)",
    "read_batch": "{out} = batch",
    "read_lines": "{out} = batch.select(['value'])",
    "unpack_batch": "{out} = list(map(loads, batch['value'].to_pylist()))",
    "fold": "{out} = from_key(key), from_key(fold({f}, value))",
    "total": "{out} = key if type(key) is str else from_key(key), sum(value)",
    "group": "{out} = from_key(key), Group(value)",
    "first": "{out} = loads(next(value))",
    "each": "for {out} in map(loads, value):",
    "join": "for {out} in join({f}, value):",
    "count_changes": "for {out} in count_changes(value):",
    # Then come any of these.
    "map": "if type({out} := {call}) is Coroutine: unawaited({out})",
    "filter": "if unawaited(kept) if type(kept := {call}) is Coroutine else not kept: {skip}",
    "flat_map": "{for} {out} in all if type(all := {call}) is list else several(all):",
    "map_groups": "{for} {out} in several({call}, tuple):",
    "map_batches": "{for} {out} in tables_or_several({call}):",
    "to_list": "{out} = batch_rows({r})",
    "to_lines": "{out} = {r}['value'].to_pylist()",
    "to_arrow": "{out} = as_batch({r})",
    "table_rows": "for {out} in records_in([{r}]):",
    "typed_key": "if type(k := {call}) is not str and type(k) is not bytes: k = as_key(k, True)",
    "key": "if type(k := {call}) is not str and type(k) is not bytes: k = as_key(k)",
    # The last gives the pairs.
    "one": "yield k, 1",
    "addend": "yield k, {call}",
    "candidate": "yield k, as_key({call}, True)",
    "keyed": "yield k, pack({r})",
    "ranked": "yield (k,), pack({r})",
    "sided": "yield k, ({f}, pack({r}))",
    "pack": "yield None, pack({r})",
    "write": "yield as_pair({f}, {r})",
    "write_tables": "yield {r} if is_table(type({r})) else as_pair({f}, {r})",
    "tally": "count(COUNTED); yield from ()",
}
# To add 1 for each item would cost a tenth of a word count. `compress` counts down for each.
_COUNTING_FLAT_MAP = (
    "for {out} in all if type(all := {call}) is list and ({n} := {n} + len(all))"
    " else compress(several(all), {countdown}):"
)
# Scalars are keys as they are, so counting a list of them needs no Python for each. Other results
# go on to `rest`, which has the usual loop.
_ALL_AT_ONCE = "return zip(all, ones) if is_list_of_scalars(all := {call}) else rest({r}, all)"
BATCH_STARTS = ("read_batch", "read_lines", "unpack_batch")
_INDENT = "    "
_HANDLER = (
    f"{_INDENT}except (Exception, SystemExit) as error:",
    f"{_INDENT * 2}explain(error, locals())",
    f"{_INDENT * 2}raise",
)


def _several(result: Any, *also_refused: type) -> Any:
    """Looping over a dict or a string would pass for success."""
    if type(result) is GeneratorType or type(result) is list:
        return result
    if isinstance(result, (str, bytes, Mapping, *also_refused)):
        raise JobError(
            f"the function returned {describe(result)}, which may be one record or several: "
            "yield each record, or return a list of them"
        )
    if is_table(cast(type, type(result))):
        return rows.records_in([result])
    return () if result is None else result


def _tables_or_several(result: Any) -> Any:
    return [result] if is_table(cast(type, type(result))) else _several(result)


def _unawaited(coroutine: Coroutine[Any, Any, Any]) -> NoReturn:
    """As a record it would be counted, and as a filter's answer it is always true."""
    coroutine.close()
    raise JobError(
        "the function returned a coroutine, which nothing awaits: make it an `async def`, or give "
        "one its other arguments with functools.partial"
    )


class _IsText(dict[str, bool]):
    """By the path being read. Each record asks, and a look-up is quicker than a cached call."""

    def __missing__(self, path: str) -> bool:
        self.clear()
        # Of the formats that a file's name can choose, only text and `pairs` have ints as keys.
        self[path] = is_text = ".pairs" not in path[-10:].lower()
        return is_text


_NAMES = {
    "COUNTED": COUNTED,
    "Coroutine": CoroutineType,
    "Group": records.KeyRecords,
    "as_batch": rows.as_batch,
    "as_key": keys.as_key,
    "as_pair": rows.as_pair,
    "batch_rows": batch_rows,
    "compress": itertools.compress,
    "count": counting.count,
    "count_changes": joining.count_changes,
    "fold": fold,
    "from_key": keys.from_key,
    "is_list_of_scalars": is_list_of_scalars,
    "is_table": is_table,
    "is_text": _IsText(),
    "join": joining.join,
    "loads": pickle.loads,
    "ones": itertools.repeat(1),
    "pack": records.pack,
    "records_in": rows.records_in,
    "several": _several,
    "tables_or_several": _tables_or_several,
    "task": task,
    "unawaited": _unawaited,
}


def _counted_flat_map(operations: Sequence[Operation]) -> int | None:
    """The index of a flat_map whose items are only counted, and which is in no loop."""
    match operations:
        case [*before, Operation("flat_map"), Operation("typed_key", None), Operation("one")]:
            is_nested = any(LINES[each.kind].endswith(":") for each in before)
            return None if is_nested or any(each.is_async for each in operations) else len(before)
    return None


def fuse(operations: Sequence[Operation]) -> Callable[..., Any]:
    counted = counted_indexes(operations)
    # Python adds floats faster than ints, which it must allocate.
    lines = {n: "" if operations[n].kind == "flat_map" else f"n{n} += 1.0" for n in counted}
    fused: Any = _compiled(operations, lines)
    cells = dict(zip(fused.__code__.co_freevars, fused.__closure__ or (), strict=True))
    fused.__operations__ = FusedOperations(
        operations, {n: (cells[f"n{n}"], cells[f"t{n}"]) for n in counted}
    )
    fused.__spills_early__ = operations[-1].kind in ("keyed", "ranked", "sided")
    if counted:
        # What a call counts must go with its outcome, which may be lent, kept or dropped.
        own = {n: f"count('{counting.BETWEEN_OPERATIONS}{n}')" for n in counted}
        fused.__for_outcomes__ = _compiled(operations, own)
    return cast(Callable[..., Any], fused)


def _compiled(operations: Sequence[Operation], counts: dict[int, str]) -> Callable[..., Any]:
    """`counts` has the lines that follow some operations. With an empty one, a flat_map counts."""
    is_async = any(operation.is_async for operation in operations)
    parameters = "batch" if operations[0].kind in BATCH_STARTS else "key, value"
    cells = ", ".join(f"n{number}, t{number}" for number in counts)
    body = [f"{'async ' * is_async}def fused({parameters}):"]
    body += [f"{_INDENT}nonlocal {cells}" if cells else "", f"{_INDENT}try:"]
    numbers: dict[int, int] = {}  # Each line's operation.
    names: dict[str, Any] = _NAMES.copy()
    taken, record, loops = [], "", 0
    for number, operation in enumerate(operations):
        line, function = LINES[operation.kind], f"f{number}"
        line = _COUNTING_FLAT_MAP if counts.get(number) == "" else line
        names[function] = _callable(operation) if "{call}" in line else operation.argument
        call = f"{function}({'*' * (operation.kind == 'map_groups')}{record})"
        has_call = operation.argument is not None
        words = {
            "r": record,
            "out": f"r{number}",
            "f": function,
            "n": f"n{number}",
            "countdown": f"t{number}",
            "call": f"({'await ' * operation.is_awaited}{call})" if has_call else record,
            "for": "async for" if operation.yields_async else "for",
            "skip": "continue" if loops else "return",
        }
        if number == _counted_flat_map(operations):
            body.append(_INDENT * 2 + _ALL_AT_ONCE.format_map(words))
            numbers[len(body) + 1] = number
            body += [*_HANDLER, f"def rest({record}, all):", f"{_INDENT}try:"]
            words["call"] = "all"
        body.append(_INDENT * (loops + 2) + line.format_map(words))
        taken.append(record)
        record = f"r{number}" if "{out}" in line else record
        loops += line.endswith(":")
        numbers[len(body) + 1] = number
        if counts.get(number):
            body.append(_INDENT * (loops + 2) + counts[number])
            numbers[len(body) + 1] = number
    body += _HANDLER
    names["explain"] = functools.partial(_explain, operations, numbers, taken)
    text = f"\n{_INDENT}".join([f"def make({cells}):", *body, "return fused"])
    exec(compile(text, FUSED, "exec"), names)
    fused: Callable[..., Any] = names["make"](*[0.0, itertools.repeat(True)] * len(counts))
    return fused


@functools.cache
def _callable(operation: Operation) -> Any:
    """Cached, so that a class is made once in a slot, however many inputs use its operation."""
    given = operation.argument
    if not inspect.isclass(given) or not any("__call__" in vars(base) for base in given.__mro__):
        return given if given is None or callable(given) else getter(given)
    made: list[Any] = []
    lock = threading.Lock()

    def call(*arguments: Any) -> Any:
        if not made:
            with lock:
                made.append(made[0] if made else given())
        return made[0](*arguments)

    # Or an OSError from a library's class would be taken for the engine's own.
    call.__code__ = call.__code__.replace(co_filename=FUSED)
    return call


def _explain(
    operations: Sequence[Operation],
    numbers: dict[int, int],
    taken: list[str],
    error: BaseException,
    local: dict[str, Any],
) -> None:
    assert error.__traceback__ is not None
    number = numbers[error.__traceback__.tb_lineno]
    failed = operations[number]
    # What packs or writes a record fails because of the operation that gave it.
    given_by = (each for each in (*reversed(operations[:number]), *operations) if each.name)
    named = failed if failed.name else next(given_by, None)
    place = (
        f"{'in' if named is failed else 'after'} {named.name}, at {named.place}" if named else ""
    )
    if failed.kind == "map_groups":
        subject = f"the key {brief(local[taken[number]][0])}"
    elif number:
        what = "batch" if failed.kind in ("map_batches", "to_arrow") else "record"
        subject = f"the {what} {brief(local[taken[number]])}"
    else:
        subject = f"the key {brief(keys.from_key(local.get('key')))}"
    unpack = functools.partial(_unpacked, operations[0].kind)
    set_place(error, f"{place}, on {subject}".removeprefix(", "), unpack)


def _unpacked(start: str, key: Any, value: Any) -> Any:
    """What a mapper or reducer with this first line was given, as `_skipped/` shows it."""
    if start in ("unpack", "unpack_batch"):
        value = pickle.loads(value if start == "unpack" else value["value"])
    elif start in ("group", "first", "each"):
        key, value = key[0] if start == "each" else key, list(map(pickle.loads, value))
    elif start in ("join", "count_changes"):
        value = [pickle.loads(packed) for _, packed in value]
    elif start in ("fold", "total"):
        value = list(map(keys.from_key, value))
    else:
        return key, value
    return rows.plain((keys.from_key(key), value))
