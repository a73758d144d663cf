"""What a worker has finished in this stage. It is kept on disk too, for a worker that restarts."""

import asyncio
import contextlib
import shutil
from pathlib import Path

import msgspec
from msgspec import Struct

from mapreduce.protocol.control import Finished
from mapreduce.protocol.intermediates import MapOutput
from mapreduce.protocol.work import AttemptId, Success, TaskKind


class Result(Struct, frozen=True):
    finished: Finished
    output: MapOutput | None


class Results:
    def __init__(self, scratch: Path) -> None:
        self._records, self._attempts = scratch / "results", scratch / "attempts"
        self._records.mkdir(parents=True, exist_ok=True)
        self._attempts.mkdir(exist_ok=True)
        self.by_attempt: dict[AttemptId, Result] = {}
        self.served: list[AttemptId] = []
        """Winning map attempts, in the order that reducers' cursors count them."""
        self.more_served = asyncio.Event()
        self._is_served: set[AttemptId] = set()
        self._removals: dict[AttemptId, asyncio.Future[None]] = {}
        for record in sorted(self._records.iterdir()):
            with contextlib.suppress(msgspec.DecodeError):
                result = msgspec.msgpack.decode(record.read_bytes(), type=Result)
                self.by_attempt[result.finished.attempt] = result
        for folder in self._attempts.iterdir():
            if not (self._records / folder.name).exists():
                shutil.rmtree(folder, ignore_errors=True)

    async def fresh_folder(self, attempt: AttemptId) -> Path:
        """A new master may give out a number again that an earlier one discarded."""
        if removal := self._removals.get(attempt):
            await asyncio.shield(removal)
        return self._attempts / _name(attempt)

    def add(self, finished: Finished, output: MapOutput | None) -> None:
        attempt = finished.attempt
        result = self.by_attempt[attempt] = Result(finished, output)
        if output is None:
            self.remove_folder(attempt)
        is_task = attempt.kind in (TaskKind.MAP, TaskKind.REDUCE)
        if is_task and isinstance(finished.outcome, Success):
            with contextlib.suppress(OSError):
                (self._records / _name(attempt)).write_bytes(msgspec.msgpack.encode(result))

    def serve(self, attempt: AttemptId) -> None:
        if attempt in self.by_attempt and attempt not in self._is_served:
            self._is_served.add(attempt)
            self.served.append(attempt)
            self.more_served.set()
            self.more_served = asyncio.Event()

    def served_output(self, attempt: AttemptId) -> MapOutput | None:
        return self.by_attempt[attempt].output if attempt in self._is_served else None

    def discard(self, attempt: AttemptId) -> None:
        self._is_served.discard(attempt)
        if self.by_attempt.pop(attempt, None):
            (self._records / _name(attempt)).unlink(missing_ok=True)
            self.remove_folder(attempt)

    def keep_only(self, stage: int) -> None:
        for attempt in [attempt for attempt in self.by_attempt if attempt.stage != stage]:
            self.discard(attempt)
        self.served = [attempt for attempt in self.served if attempt.stage == stage]

    def remove_folder(self, attempt: AttemptId) -> None:
        folder = self._attempts / _name(attempt)
        if attempt not in self._removals and folder.exists():
            removal = asyncio.get_running_loop().run_in_executor(None, shutil.rmtree, folder, True)
            self._removals[attempt] = removal
            removal.add_done_callback(lambda _: self._removals.pop(attempt))


def _name(attempt: AttemptId) -> str:
    return f"{attempt.task_name}.{attempt.number}"
