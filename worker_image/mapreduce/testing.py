"""Runs a mapper and a reducer over a list, in this process, for a job's unit tests.

The pairs go through the engine's own shuffle, so keys group and sort, and bad pairs are refused,
exactly as in a job. Exceptions are not wrapped: a test sees the one that its code raised.
"""

import inspect
import tempfile
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import MappingProxyType
from typing import Any, TypeAlias

from mapreduce import counting, task
from mapreduce.formats.read.arrow_batches import records_to_batch
from mapreduce.formats.read.piece import RecordBlock
from mapreduce.formats.write.pairs_as_rows import batch_pairs
from mapreduce.runner.calls.call import Call, CallBlock, calls_of
from mapreduce.runner.calls.call_policy import CallPolicy
from mapreduce.runner.calls.outcome import Outcome
from mapreduce.runner.calls.own_calls import OwnCalls
from mapreduce.runner.group_blocks import group_blocks
from mapreduce.runner.map_blocks import BatchRows, Records
from mapreduce.runner.sinks import capture_for_shuffle
from mapreduce.runner.yielded_batches import sort_output
from mapreduce.shuffle import KeyOrder, MapOutputWriter, MergedInput, collect_blocks
from mapreduce.spec import Reducer
from mapreduce.task_context import Progress
from mapreduce.usercode.event_loop import closer_of, is_async, make_instance
from mapreduce.usercode.exceptions import ErrorExplainer
from mapreduce.values import as_pair

__all__ = ["Result", "lines", "run", "running"]

Pair: TypeAlias = tuple[Any, Any]
Function: TypeAlias = Callable[..., Any] | str
"""A function, a class, or the name of a builtin."""

_BUILTINS = ("identity", "sum", "min", "max")


@dataclass(frozen=True)
class Result:
    pairs: list[Pair]
    """The output: in key order after a reducer, and otherwise in input order."""
    counters: dict[str, int]


def lines(text: str) -> list[tuple[int, str]]:
    """The records that the `text` format makes of this text: byte offsets, and lines."""
    records, offset = [], 0
    for line in text.encode().splitlines(keepends=True):
        records.append((offset, line.rstrip(b"\r\n").decode()))
        offset += len(line)
    return records


@contextmanager
def running(
    *,
    params: Mapping[str, str] | None = None,
    input_path: str | None = None,
    round: int = 0,
    previous: Mapping[str, int] | None = None,
) -> Iterator[dict[str, int]]:
    """Set `task` as a job would, for code that a test calls or imports itself.

    Gives a dict that holds the counters once the block ends.
    """
    settings = {
        "params": MappingProxyType(dict(task.params if params is None else params)),
        "input_path": input_path,
        "id": "test",
        "attempt": 0,
        "round": round,
        "previous": Counter(previous),
    }
    settings_before = {name: getattr(task, name) for name in settings}
    counters_before = dict(counting.counters)
    counters: dict[str, int] = {}
    vars(task).update(settings)
    counting.restore({})
    try:
        yield counters
        counters.update(counting.totals())
    finally:
        vars(task).update(settings_before)
        counting.restore(counters_before)


def run(
    records: Iterable[Pair],
    mapper: Function | None = None,
    reducer: Function | None = None,
    *,
    combiner: Function | None = None,
    group_by: int | None = None,
    order: Sequence[str] | None = None,
    batch_size: int | None = None,
    concurrency: int | None = None,
    rate_limit: str | None = None,
    retries: int | None = None,
    params: Mapping[str, str] | None = None,
    input_path: str = "input",
    round: int = 0,
    previous: Mapping[str, int] | None = None,
) -> Result:
    """One step, with one map task and one partition. With no reducer it is map-only.

    `concurrency`, `rate_limit` and `retries` apply to the mapper and to the reducer.
    """
    if reducer is None and (combiner or group_by or order):
        raise ValueError('combiner, group_by and order need a reducer, such as "identity"')
    calling = Reducer(
        function="tested", concurrency=concurrency, rate_limit=rate_limit, retries=retries
    )
    with running(params=params, input_path=input_path, round=round, previous=previous) as counters:
        outputs = _map(map(as_pair, records), mapper, batch_size, calling)
        if reducer is None:
            pairs = [pair for output in outputs for pair in _collect(output)]
        else:
            key_order = KeyOrder(group_by, order)
            pairs = _shuffle_and_reduce(outputs, combiner, reducer, key_order, calling)
    return Result(pairs, counters)


def _start(function: Function | None) -> tuple[Any, Callable[[], Any]]:
    """What to call, and what closes it."""
    if isinstance(function, str) and function not in _BUILTINS:
        raise ValueError(f"{function!r} is not one of the builtins: {', '.join(_BUILTINS)}")
    if not inspect.isclass(function):
        return function or "identity", lambda: None
    instance = make_instance(function)
    return instance, closer_of(instance) or (lambda: None)


class _TestsErrors(ErrorExplainer):
    def is_users(self, error: BaseException) -> bool:
        """A test's code has no folder to be known by."""
        return isinstance(error, Exception)


def _policy(function: Any, calling: Reducer) -> CallPolicy:
    chosen = calling if callable(function) else None
    return CallPolicy.of(chosen, is_async=is_async(function), skips=False)


def _call_in_order(
    function: Any, policy: CallPolicy, blocks: Iterable[CallBlock]
) -> Iterator[Pair]:
    with (
        tempfile.TemporaryDirectory() as folder,
        OwnCalls(function, policy, capture_for_shuffle, _TestsErrors(), Path(folder)) as own,
    ):
        calls = calls_of(blocks)
        for outcome in map(own.make, calls) if policy.is_inline else _overlapping(own, calls):
            if outcome.error:
                raise outcome.error
            counting.add(outcome.counters)
            for portion in outcome.portions:
                yield from zip(
                    *(portion if type(portion) is tuple else batch_pairs(portion)), strict=True
                )


def _overlapping(own: OwnCalls, calls: Iterator[Call]) -> Iterator[Outcome]:
    started: deque[Call] = deque()
    outcomes: dict[int, Outcome | None] = {}
    while True:
        while own.has_room() and (call := next(calls, None)):
            own.start(call)
            started.append(call)
        if not started:
            return
        outcomes |= {id(call): outcome for call, outcome in own.finished()}
        while started and id(started[0]) in outcomes:
            if outcome := outcomes.pop(id(started.popleft())):
                yield outcome


def _collect(output: Any) -> list[Pair]:
    blocks = collect_blocks(lambda _key, _value: output, [None], [None])
    return [pair for block in blocks for pair in zip(*block, strict=True)]


def _map(
    records: Iterator[Pair], function: Function | None, batch_size: int | None, calling: Reducer
) -> Iterator[Any]:
    """What each call gives. It must be taken before the next call, which may change it."""
    mapper, close = _start(function)
    if mapper == "identity":
        yield records
    elif isinstance(mapper, str):
        raise ValueError("the only builtin mapper is identity")
    elif not (policy := _policy(mapper, calling)).is_plain:
        yield list(_call_in_order(mapper, policy, _blocks(list(records), batch_size)))
        yield _batch_pairs(close()) if batch_size else close()
    elif batch_size is None:
        yield from (mapper(key, value) for key, value in records)
        yield close()
    else:
        yield from (_batch_pairs(mapper(batch)) for batch in _batches(list(records), batch_size))
        yield _batch_pairs(close())


def _as_block(records: list[Pair], path: str) -> RecordBlock:
    keys, values = [key for key, _ in records], [value for _, value in records]
    return RecordBlock(path, keys, values, range(len(keys)), "index")


def _blocks(records: list[Pair], batch_size: int | None) -> list[CallBlock]:
    path = task.input_path or ""
    if batch_size:
        return [BatchRows(path, batch, str, None) for batch in _batches(records, batch_size)]
    return [Records(_as_block(records, path), None, saves=True)]


def _batches(records: list[Pair], size: int) -> Iterator[Any]:
    if records:
        whole = records_to_batch(_as_block(records, "the records"))
        yield from (whole.records.slice(start, size) for start in range(0, len(records), size))


def _batch_pairs(output: Any) -> Iterator[Pair]:
    for is_batch, items in sort_output(output):
        if not is_batch:
            yield from items
            continue
        for batch in items:
            yield from zip(*batch_pairs(batch), strict=True)


def _shuffle_and_reduce(
    outputs: Iterator[Any],
    combining: Function | None,
    reducing: Function,
    order: KeyOrder,
    calling: Reducer,
) -> list[Pair]:
    combiner, close_combiner = _start(combining)
    with tempfile.TemporaryDirectory() as folder:
        writer = MapOutputWriter(
            Path(folder), order, 1, None, None if combiner == "identity" else combiner
        )
        for output in outputs:
            writer.add_pairs(output)
        merged = MergedInput([writer.finish(close_combiner).segment(0)], order, Path(folder))
        task.input_path = None
        reducer, close = _start(reducing)
        if (policy := _policy(reducer, calling)).is_plain:
            blocks = merged.reduce_blocks(reducer)
            reduced = [pair for block in blocks for pair in zip(*block, strict=True)]
        else:
            groups = group_blocks(merged, Path(folder), policy.memory, Progress(), None)
            reduced = _collect(_call_in_order(reducer, policy, groups))
    return [*reduced, *_collect(close())]
