"""Lends a worker's idle slots to the attempts that the master names, until a task needs them."""

import asyncio
import shutil
from collections import Counter
from pathlib import Path

from mapreduce.protocol.control import Help
from mapreduce.worker.helper_slot import AskWorker, Helper
from mapreduce.worker.job_view import JobView
from mapreduce.worker.slot import Slot


class HelperPool:
    def __init__(self, free_slots: asyncio.Queue[Slot], ask: AskWorker, scratch: Path) -> None:
        self._free_slots, self._ask, self._scratch = free_slots, ask, scratch
        self._wanted: list[Help] = []
        self._running: list[Helper] = []
        self._failed: set[Help] = set()
        self._waiting_tasks = 0

    def follow(self, wanted: list[Help]) -> None:
        self._wanted = wanted
        self._failed &= set(wanted)
        left = Counter(wanted)
        for helper in self._staying():
            left[helper.helps] -= 1
            helper.leaving = left[helper.helps] < 0

    def start_missing(self, view: JobView, tasks: asyncio.TaskGroup) -> None:
        missing = Counter(self._wanted) - Counter(helper.helps for helper in self._running)
        for helps in missing.elements():
            if self._waiting_tasks or self._free_slots.empty():
                return
            if helps not in self._failed and helps.attempt.stage == view.job_update.stage:
                self._running.append(helper := Helper(helps, self._ask))
                tasks.create_task(self._run(helper, self._free_slots.get_nowait(), view))

    async def take_slot(self) -> Slot:
        """A free slot, or else that of a helper, once it has finished what it holds."""
        self._waiting_tasks += 1
        try:
            staying = self._staying()
            coming = self._free_slots.qsize() + len(self._running) - len(staying)
            if staying and coming < self._waiting_tasks:
                staying[-1].leaving = True
            return await self._free_slots.get()
        finally:
            self._waiting_tasks -= 1

    def _staying(self) -> list[Helper]:
        return [helper for helper in self._running if not helper.leaving]

    async def _run(self, helper: Helper, slot: Slot, view: JobView) -> None:
        folder = self._scratch / "attempts" / f"helper-{id(helper):x}"
        try:
            if not await helper.run(slot, view, str(folder)):
                self._failed.add(helper.helps)
        except OSError:
            self._failed.add(helper.helps)
        finally:
            shutil.rmtree(folder, ignore_errors=True)
            self._running.remove(helper)
            self._free_slots.put_nowait(slot)
