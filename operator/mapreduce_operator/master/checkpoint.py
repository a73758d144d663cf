"""The state that a new master resumes from, packed into `status.checkpoint`.

Attempts in progress are not here: workers report those to the new master. A `name=` is the
name that the first release stored.
"""

from operator import gt

from msgspec import Struct, field

from mapreduce_operator.api.packed_text import pack_text, unpack_text
from mapreduce_operator.master.counters import Totals
from mapreduce_operator.master.job_progress import JobProgress
from mapreduce_operator.master.task_table import TaskFailures, TaskTable

CHECKPOINT_VERSION = 1
MAX_STORED_FAILURES = 2048


class StoredFailures(Struct, frozen=True, array_like=True):
    index: int
    started: int
    failures: int
    losses: int
    crashed: bool


class StoredTasks(Struct, frozen=True):
    winners: list[str]
    winner_planes: list[bytes]
    """For each task, 0 or its winner's place in `winners` from 1, a byte of it in each plane.
    The high planes compress far better apart from the low one."""
    counted_but_lost: bytes
    failures: list[StoredFailures] = field(name="troubles")
    totals: Totals
    failed: int
    backups: int
    by_input: dict[int, Totals] = {}


class Checkpoint(Struct, frozen=True):
    progress: JobProgress = field(name="course")
    workers: dict[str, str] = {}
    """Each live worker's node."""
    maps: StoredTasks | None = None
    reduces: StoredTasks | None = None
    reduced_digest: int = 0

    def pack(self) -> str:
        return pack_text(self, CHECKPOINT_VERSION)

    @classmethod
    def unpack(cls, text: str) -> "Checkpoint":
        return unpack_text(text, cls, CHECKPOINT_VERSION)

    @property
    def plans(self) -> list[str]:
        return [name for name in (self.progress.job_plan, self.progress.stage_plan) if name]


def store_tasks(table: TaskTable) -> StoredTasks:
    names = sorted(name for name in set(table.winners) if name is not None)
    places: dict[str | None, int] = {None: 0} | {name: n for n, name in enumerate(names, 1)}
    numbers = [places[winner] for winner in table.winners]
    shifts = range(0, len(names).bit_length(), 8)
    unfinished = sorted(
        (entry for entry in table.failures.items() if table.winners[entry[0]] is None),
        key=lambda entry: -entry[1].failures - entry[1].losses,
    )
    return StoredTasks(
        winners=names,
        winner_planes=[bytes([number >> shift & 255 for number in numbers]) for shift in shifts],
        counted_but_lost=bytes(map(gt, table.counted, numbers)),
        failures=[
            StoredFailures(index, table.started[index], t.failures, t.losses, t.crashed)
            for index, t in unfinished[:MAX_STORED_FAILURES]
        ],
        totals=table.totals,
        failed=table.failed,
        backups=table.backups,
        by_input=table.by_input,
    )


def restore_tasks(table: TaskTable, stored: StoredTasks) -> None:
    names = [None, *stored.winners]
    for index, digits in enumerate(zip(*stored.winner_planes, strict=True)):
        if winner := names[int.from_bytes(digits, "little")]:
            table.set_winner(index, winner)
    for index, winner in enumerate(table.winners):
        if winner is not None or stored.counted_but_lost[index]:
            table.counted[index] = table.started[index] = 1
    for past in stored.failures:
        table.started[past.index] = past.started
        table.failures[past.index] = TaskFailures(past.failures, past.losses, past.crashed)
    table.totals, table.failed, table.backups = stored.totals, stored.failed, stored.backups
    table.by_input = stored.by_input
