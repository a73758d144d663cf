"""Adds up a step's rounds, and keeps their figures within the step's share of the status."""

import json
from collections import Counter
from collections.abc import Sequence
from typing import Any, TypeVar

from mapreduce_operator.api.status import RoundStatus, StatusModel

# Each is shared by all of a job's steps.
COUNTERS_BYTES = 32 << 10
ROUNDS_BYTES = 48 << 10

Figures = TypeVar("Figures", bound=StatusModel)


def counters_with_room(
    counters: dict[str, int], earlier: Sequence[RoundStatus], room: int
) -> dict[str, int]:
    """A counter is shown in every round or in none, so that its sum is right."""
    names = {name for each in earlier for name in each.counters}
    if not any(each.counters_omitted for each in earlier):
        room -= sum(map(_counter_bytes, names))
        for name in sorted(counters.keys() - names):
            if (room := room - _counter_bytes(name)) < 0:
                break
            names.add(name)
    return {name: counters[name] for name in sorted(names & counters.keys())}


def _counter_bytes(name: str) -> int:
    return len(json.dumps(name)) + 22


def added_up(statuses: Sequence[RoundStatus]) -> RoundStatus:
    if len(statuses) == 1:
        return statuses[0]
    counters: Counter[str] = Counter()
    for each in statuses:
        counters.update(each.counters)
    caches = [each.cache for each in statuses if each.cache]
    return RoundStatus(
        round=statuses[0].round,
        rounds=sum(each.rounds for each in statuses),
        seconds=round(sum(each.seconds for each in statuses), 3),
        time=_sum([each.time for each in statuses]),
        statistics=_sum([each.statistics for each in statuses]),
        counters=dict(sorted(counters.items())),
        counters_omitted=max(each.counters_omitted for each in statuses),
        failed_attempts=sum(each.failed_attempts for each in statuses),
        cache=_sum(caches) if caches else None,
        peak_memory_bytes=max(each.peak_memory_bytes or 0 for each in statuses) or None,
    )


def _sum(figures: Sequence[Figures]) -> Figures:
    """Of text, the latest stands."""

    def total(values: Sequence[Any]) -> Any:
        return values[-1] if isinstance(values[0], str) else round(sum(values), 3)

    columns = zip(*(vars(each).values() for each in figures), strict=True)
    return type(figures[0])(**dict(zip(vars(figures[0]), map(total, columns), strict=True)))


def within(statuses: Sequence[RoundStatus], room: int) -> list[RoundStatus]:
    """Adds up the neighbours that cover the fewest rounds. The first and the last stay apart."""
    kept = list(statuses)
    while len(kept) > 3 and sum(len(each.model_dump_json()) for each in kept) > room:
        at = min(range(1, len(kept) - 2), key=lambda n: kept[n].rounds + kept[n + 1].rounds)
        kept[at : at + 2] = [added_up(kept[at : at + 2])]
    return kept
