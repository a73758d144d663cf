"""How a worker leaves, on SIGTERM or when the master asks.

It takes no more tasks, gives back those that would not finish in time, and hands over its map
output. All the while it serves its peers, until the master dismisses it or its time is up.
"""

import asyncio
import math
import time

from mapreduce.protocol.control import Running
from mapreduce.protocol.settings import WorkerSettings
from mapreduce.worker.agent import INTERVAL, Agent
from mapreduce.worker.hand_over import BundleWriter

TASKS_SHARE = 0.75
"""Of the grace period. The rest is for the last tasks' output, and for the code's exit hooks."""


def should_give_back(running: Running, seconds_left: float) -> bool:
    """A task that shows no progress is taken to be halfway."""
    if running.fetching or not running.seconds:
        return True
    done = running.fraction or 0.5
    return max(running.seconds * (1 - done) / done, running.stalled_seconds) >= seconds_left


class Departure:
    def __init__(self, agent: Agent, settings: WorkerSettings) -> None:
        self._agent, self._grace = agent, settings.grace_seconds
        self.bundles = BundleWriter(agent, settings.writes_output)
        self.has_master = False
        self._noticed_at = math.inf

    @property
    def has_notice(self) -> bool:
        return self._noticed_at < math.inf

    def take_notice(self) -> None:
        self._noticed_at = min(self._noticed_at, time.monotonic())
        self._agent.leaving.set()
        self._agent.should_report.set()

    async def run(self) -> None:
        """Returns when the worker should exit without being dismissed."""
        await self._agent.leaving.wait()
        async with asyncio.TaskGroup() as tasks:
            work = tasks.create_task(self.bundles.run()), tasks.create_task(self._end_tasks())
            await self._wait_for_the_end()
            for task in work:
                task.cancel()

    async def _wait_for_the_end(self) -> None:
        agent = self._agent
        while time.monotonic() < self._noticed_at + self._grace:
            has_work = agent.running() or agent.finished.by_attempt
            if self.has_notice and not (has_work or self.has_master):
                return
            await asyncio.sleep(INTERVAL)

    async def _end_tasks(self) -> None:
        while running := self._agent.running():
            seconds_left = self._noticed_at + TASKS_SHARE * self._grace - time.monotonic()
            for each in running:
                if should_give_back(each, seconds_left):
                    self._agent.give_back(each.attempt)
            await asyncio.sleep(INTERVAL)
        await asyncio.shield(self._agent.end_slots())
