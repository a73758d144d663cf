"""The user's counters for the attempt that this process is running."""

import operator
from contextvars import ContextVar

from mapreduce.errors import JobError
from mapreduce.protocol.work import MAX_COUNTER_NAME, MAX_COUNTERS

counters: dict[str, int] = {}
increments = 0
"""Rises with every count, so that counting shows as progress."""
of_call: ContextVar[dict[str, int]] = ContextVar("counters")
"""While calls overlap, each counts for itself, and `add` takes that once it has succeeded."""

BETWEEN_OPERATIONS = "pipeline.after."
"""Starts the counters that carry a call's share of a pipeline's counts. They end with the task."""


class CounterError(JobError):
    """A misuse of counters, which skipping records would only hide."""


def count(name: str, n: int = 1) -> None:
    """Add `n` to the job's counter `name`. Only the attempt that wins a task is counted."""
    global increments
    increments += 1
    if type(n) is not int:
        n = _whole_number(name, n)
    totals = of_call.get(counters)
    try:
        totals[name] += n
        return
    except (KeyError, TypeError):
        pass
    _check_new_name(name, totals)
    totals[str(name)] = n


def add(counted: dict[str, int]) -> None:
    for name, n in counted.items():
        count(name, n)


def _whole_number(name: str, n: int) -> int:
    try:
        # numpy's bools have no __index__.
        return int(operator.index(n.item() if hasattr(n, "item") else n))
    except (TypeError, ValueError):
        raise CounterError(
            f"task.count({name!r}, n) needs an int, not {type(n).__name__}"
        ) from None


def _check_new_name(name: object, totals: dict[str, int]) -> None:
    if not isinstance(name, str):
        raise CounterError(f"a counter's name must be a string, not {type(name).__name__}")
    if not 0 < len(name) <= MAX_COUNTER_NAME or not name.isprintable():
        raise CounterError(
            f"a counter's name must be 1 to {MAX_COUNTER_NAME} printable characters, "
            f"unlike {name[: 2 * MAX_COUNTER_NAME]!r}"
        )
    if (
        len(totals) >= MAX_COUNTERS
        and sum(not each.startswith(BETWEEN_OPERATIONS) for each in (*totals, name)) > MAX_COUNTERS
    ):
        raise CounterError(
            f"a job has at most {MAX_COUNTERS} counters, and {name!r} is one more: "
            "to count by a value in the data, yield it as a key"
        )


def restore(earlier: dict[str, int]) -> None:
    counters.clear()
    counters.update(earlier)


def take_back(counted: dict[str, int]) -> None:
    for name, n in counted.items():
        if n:
            count(name, -n)
            if not counters[name]:
                del counters[name]


def totals() -> dict[str, int]:
    for name, total in counters.items():
        if not -(2**63) <= total < 2**63:
            raise CounterError(f"the counter {name!r} does not fit in 64 bits")
    return dict(counters)
