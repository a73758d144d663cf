"""Adds up a step's rounds, and keeps their entries within the step's share of the status."""

import json
from collections import Counter
from collections.abc import Sequence
from typing import Any, TypeVar

from mapreduce_operator.api.status import RoundStatus, StatusModel

# Each is shared by all of a job's steps.
COUNTERS_BYTES = 32 << 10
ROUNDS_BYTES = 48 << 10

Part = TypeVar("Part", bound=StatusModel)


def counters_with_room(
    counters: dict[str, int], earlier: Sequence[RoundStatus], room: int
) -> dict[str, int]:
    """A counter is shown in every round or in none, so that its sum is right."""
    names = {name for entry in earlier for name in entry.counters}
    if not any(entry.counters_omitted for entry in earlier):
        room -= sum(map(_counter_bytes, names))
        for name in sorted(counters.keys() - names):
            if (room := room - _counter_bytes(name)) < 0:
                break
            names.add(name)
    return {name: counters[name] for name in sorted(names & counters.keys())}


def _counter_bytes(name: str) -> int:
    return len(json.dumps(name)) + 22


def added_up(entries: Sequence[RoundStatus]) -> RoundStatus:
    if len(entries) == 1:
        return entries[0]
    counters: Counter[str] = Counter()
    for entry in entries:
        counters.update(entry.counters)
    caches = [entry.cache for entry in entries if entry.cache]
    return RoundStatus(
        round=entries[0].round,
        rounds=sum(entry.rounds for entry in entries),
        seconds=round(sum(entry.seconds for entry in entries), 3),
        time=_sum([entry.time for entry in entries]),
        statistics=_sum([entry.statistics for entry in entries]),
        counters=dict(sorted(counters.items())),
        counters_omitted=max(entry.counters_omitted for entry in entries),
        failed_attempts=sum(entry.failed_attempts for entry in entries),
        cache=_sum(caches) if caches else None,
        peak_memory_bytes=max(entry.peak_memory_bytes or 0 for entry in entries) or None,
    )


def _sum(parts: Sequence[Part]) -> Part:
    """Of text, the latest stands."""

    def total(values: Sequence[Any]) -> Any:
        return values[-1] if isinstance(values[0], str) else round(sum(values), 3)

    columns = zip(*(vars(part).values() for part in parts), strict=True)
    return type(parts[0])(**dict(zip(vars(parts[0]), map(total, columns), strict=True)))


def within(entries: Sequence[RoundStatus], room: int) -> list[RoundStatus]:
    """Adds up the neighbours that cover the fewest rounds. The first and the last stay apart."""
    kept = list(entries)
    while len(kept) > 3 and sum(len(entry.model_dump_json()) for entry in kept) > room:
        at = min(range(1, len(kept) - 2), key=lambda n: kept[n].rounds + kept[n + 1].rounds)
        kept[at : at + 2] = [added_up(kept[at : at + 2])]
    return kept
