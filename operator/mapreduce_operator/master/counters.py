"""Sums of the user's counters and of the built-in ones."""

import operator

from msgspec import Struct, field
from msgspec.structs import astuple, replace

from mapreduce.protocol.measures import MAX_OPERATIONS, OperationCounts
from mapreduce.protocol.work import MAX_COUNTERS, Counts

# The status holds 64-bit integers, and several totals are added to make it.
COUNTER_LIMIT = 2**61


class Totals(Struct):
    counters: dict[str, int] = field(default_factory=dict)
    counts: Counts = field(default_factory=Counts)

    def add(self, counters: dict[str, int], counts: Counts | None) -> None:
        for name, amount in counters.items():
            self.counters[name] = self.counters.get(name, 0) + amount
        if counts is not None:
            operations = self.counts.operations
            if counts.operations:
                operations = _operations_of_both(operations, counts.operations)
            sums = map(operator.add, astuple(self.counts)[:-1], astuple(counts))
            self.counts = Counts(*sums, operations)  # type: ignore[call-arg]


def _operations_of_both(
    left: dict[int, OperationCounts], right: dict[int, OperationCounts]
) -> dict[int, OperationCounts]:
    both = left | right
    for number in left.keys() & right.keys():
        one, other = left[number], right[number]
        taken = None if one.records_in is None else one.records_in + (other.records_in or 0)
        both[number] = replace(
            one, records_in=taken, records_out=one.records_out + other.records_out
        )
    return both if len(both) <= MAX_OPERATIONS else dict(sorted(both.items())[:MAX_OPERATIONS])


def total_of(*subtotals: Totals) -> Totals:
    total = Totals()
    for each in subtotals:
        total.add(each.counters, each.counts)
    return total


def excess(so_far: list[Totals], counters: dict[str, int]) -> str | None:
    """Why these counters cannot be added to the job's, if they cannot."""
    for name, amount in counters.items():
        total, is_new = amount, True
        for each in so_far:
            if name in each.counters:
                total, is_new = total + each.counters[name], False
        if is_new and len(set(counters).union(*(p.counters for p in so_far))) > MAX_COUNTERS:
            return f"the job has more than {MAX_COUNTERS} counters"
        if abs(total) >= COUNTER_LIMIT:
            return f"the counter {name!r} passed 2 ** 61"
    return None
