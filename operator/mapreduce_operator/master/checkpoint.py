"""The state that a new master resumes from, packed into `status.checkpoint`.

Attempts in progress are not here: workers report those to the new master. A `name=` is the
name that the first release stored.
"""

import struct
from collections.abc import Iterator, Sequence
from operator import gt

from msgspec import Struct, field

from mapreduce.protocol.bundles import Bundle
from mapreduce_operator.api.packed_text import pack_text, unpack_text
from mapreduce_operator.master.counters import Totals
from mapreduce_operator.master.job_progress import JobProgress
from mapreduce_operator.master.stage import Stage
from mapreduce_operator.master.task_table import TaskFailures, TaskTable

CHECKPOINT_VERSION = 1
MAX_STORED_FAILURES = 2048


class StoredFailures(Struct, frozen=True, array_like=True):
    index: int
    started: int
    failures: int
    losses: int
    crashed: bool
    out_of_memory: int = 0
    doublings: int = 0


class StoredTasks(Struct, frozen=True):
    winners: list[str]
    winner_planes: list[bytes]
    """For each task, 0 or its winner's rank in `winners` from 1, a byte of it in each plane.
    The high planes compress far better apart from the low one."""
    counted_but_lost: bytes
    failures: list[StoredFailures] = field(name="troubles")
    totals: Totals
    failed: int
    backups: int
    by_input: dict[int, Totals] = {}


class StoredBundles(Struct, frozen=True):
    """With what a new master would otherwise hear from the workers that made them."""

    names: list[str]
    planes: list[bytes]
    """Each map task's bundle, in the way of `winner_planes`."""
    digests: list[int]
    """For each bundle, the sum of its map tasks'."""
    key_types: dict[int, list[str]]


class Checkpoint(Struct, frozen=True):
    progress: JobProgress = field(name="course")
    workers: dict[str, str] = {}
    """Each live worker's node."""
    maps: StoredTasks | None = None
    reduces: StoredTasks | None = None
    reduced_digest: int = 0
    bundles: StoredBundles | None = None
    leaving: list[str] = []

    def pack(self) -> str:
        return pack_text(self, CHECKPOINT_VERSION)

    @classmethod
    def unpack(cls, text: str) -> "Checkpoint":
        return unpack_text(text, cls, CHECKPOINT_VERSION)

    @property
    def plans(self) -> list[str]:
        return [name for name in (self.progress.job_plan, self.progress.stage_plan) if name]


def _to_planes(by_task: Sequence[str | None]) -> tuple[list[str], list[bytes]]:
    names = sorted(name for name in set(by_task) if name is not None)
    ranks: dict[str | None, int] = {None: 0} | {name: n for n, name in enumerate(names, 1)}
    numbers = struct.pack(f"<{len(by_task)}I", *map(ranks.__getitem__, by_task))
    return names, [numbers[byte::4] for byte in range((len(names).bit_length() + 7) // 8)]


def _from_planes(names: list[str], planes: list[bytes]) -> Iterator[tuple[int, str]]:
    for index, digits in enumerate(zip(*planes, strict=True)):
        if rank := int.from_bytes(digits, "little"):
            yield index, names[rank - 1]


def store_tasks(table: TaskTable) -> StoredTasks:
    names, planes = _to_planes(table.winners)
    # A map task whose output is lost will need as much memory again.
    troubled = sorted(
        ((n, t) for n, t in table.failures.items() if table.winners[n] is None or t.out_of_memory),
        key=lambda each: (bool(table.winners[each[0]]), -each[1].failures - each[1].losses),
    )
    return StoredTasks(
        winners=names,
        winner_planes=planes,
        counted_but_lost=bytes(map(gt, table.counted, map(bool, table.winners))),
        failures=[
            StoredFailures(
                index,
                table.started[index],
                t.failures,
                t.losses,
                t.crashed,
                t.out_of_memory,
                t.doublings,
            )
            for index, t in troubled[:MAX_STORED_FAILURES]
        ],
        totals=table.totals,
        failed=table.failed,
        backups=table.backups,
        by_input=table.by_input,
    )


def restore_tasks(table: TaskTable, stored: StoredTasks) -> None:
    for index, name in _from_planes(stored.winners, stored.winner_planes):
        table.set_winner(index, name)
    for index, winner in enumerate(table.winners):
        if winner is not None or stored.counted_but_lost[index]:
            table.counted[index] = table.started[index] = 1
    for past in stored.failures:
        table.started[past.index] = past.started
        table.failures[past.index] = TaskFailures(
            past.failures,
            past.losses,
            crashed=past.crashed,
            out_of_memory=past.out_of_memory,
            doublings=past.doublings,
        )
        table.update_alone(past.index)
    table.totals, table.failed, table.backups = stored.totals, stored.failed, stored.backups
    table.by_input = stored.by_input


def store_bundles(stage: Stage) -> StoredBundles | None:
    if not stage.bundles:
        return None
    holders = map(stage.bundle_of.get, range(stage.maps.total))
    names, planes = _to_planes([bundle.name if bundle else None for bundle in holders])
    digests = [stage.digest_of(stage.bundles[name]) for name in names]
    key_types = {index: sorted(kinds) for index, kinds in stage.key_types.items()}
    return StoredBundles(names, planes, digests, key_types)


def restore_bundles(stage: Stage, stored: StoredBundles) -> None:
    maps: dict[str, list[int]] = {name: [] for name in stored.names}
    for index, name in _from_planes(stored.names, stored.planes):
        maps[name].append(index)
    for (name, indexes), digest in zip(maps.items(), stored.digests, strict=True):
        stage.add_bundle(Bundle(stage.maps.stage, name, indexes))
        # A bundle is only ever lost whole, so its first task can stand for the sum.
        for index in indexes:
            stage.serve(index, digest if index == indexes[0] else 0)
    stage.key_types = {index: set(kinds) for index, kinds in stored.key_types.items()}
