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
from mapreduce.worker.index_file import IndexFile


class FinishedAttempt(Struct, frozen=True):
    finished: Finished
    output: MapOutput | None


_Line = tuple[AttemptId, FinishedAttempt | None]
"""A line of the list on disk. With no result, it says that the attempt was discarded."""


def _indexed(result: FinishedAttempt, index: IndexFile) -> FinishedAttempt:
    return FinishedAttempt(result.finished, result.output and index.keep(result.output))


def _read_list(path: Path, index: IndexFile) -> dict[AttemptId, FinishedAttempt]:
    latest: dict[AttemptId, FinishedAttempt | None] = {}
    with contextlib.suppress(FileNotFoundError), path.open("rb") as file:
        for line in file:
            with contextlib.suppress(msgspec.DecodeError):
                attempt, result = msgspec.json.decode(line, type=_Line)
                latest[attempt] = result and _indexed(result, index)
    return {attempt: result for attempt, result in latest.items() if result}


class FinishedAttempts:
    def __init__(self, scratch: Path) -> None:
        # One file for all results, since making a file can cost more than a small task does.
        self._list, self._attempts = scratch / "ledger", scratch / "attempts"
        self._attempts.mkdir(parents=True, exist_ok=True)
        self._index = IndexFile(scratch)
        self.by_attempt = _read_list(self._list, self._index)
        self.served: list[AttemptId] = []
        """Winning map attempts, in the order that reducers' cursors count them."""
        self.more_served = asyncio.Event()
        self._is_served: set[AttemptId] = set()
        self._removals: dict[AttemptId, asyncio.Future[None]] = {}
        finished = set(map(_name, self.by_attempt))
        for folder in self._attempts.iterdir():
            if folder.name not in finished:
                shutil.rmtree(folder, ignore_errors=True)

    async def fresh_folder(self, attempt: AttemptId) -> Path:
        """A new master may give out a number again that an earlier one discarded."""
        if removal := self._removals.get(attempt):
            await asyncio.shield(removal)
        return self._attempts / _name(attempt)

    def add(self, finished: Finished, output: MapOutput | None) -> None:
        attempt = finished.attempt
        result = FinishedAttempt(finished, output)
        self.by_attempt[attempt] = _indexed(result, self._index)
        if output is None:
            self.remove_folder(attempt)
        is_task = attempt.kind in (TaskKind.MAP, TaskKind.REDUCE)
        if is_task and isinstance(finished.result, Success):
            self._record((attempt, result))

    def _record(self, line: _Line) -> None:
        try:
            with self._list.open("ab") as file:
                # The line break comes first, to end a line that a crash cut short.
                file.write(b"\n" + msgspec.json.encode(line))
        except OSError:
            # On a full disk: a restart may forget results, but never bring a discarded one back.
            self._list.unlink(missing_ok=True)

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
            self._record((attempt, None))
            self.remove_folder(attempt)

    def keep_only(self, stage: int) -> None:
        for attempt in [attempt for attempt in self.by_attempt if attempt.stage != stage]:
            self.discard(attempt)
        self.served = [attempt for attempt in self.served if attempt.stage == stage]
        if not self.by_attempt:
            self._index = IndexFile(self._list.parent)
            self._list.unlink(missing_ok=True)

    def remove_folder(self, attempt: AttemptId) -> None:
        folder = self._attempts / _name(attempt)
        if attempt not in self._removals and folder.exists():
            removal = asyncio.get_running_loop().run_in_executor(None, shutil.rmtree, folder, True)
            self._removals[attempt] = removal
            removal.add_done_callback(lambda _: self._removals.pop(attempt))


def _name(attempt: AttemptId) -> str:
    return f"{attempt.task_name}.{attempt.number}"
