"""Drives one master: gives it the time, delivers its directives, and alone writes its status."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import TypeVar

from mapreduce.protocol.control import EXIT_SECONDS, STOP_SECONDS, Directive, Hello, Report
from mapreduce.protocol.waiting import wait_at_most
from mapreduce.protocol.work import JobIdentity
from mapreduce.spec import JobSpec
from mapreduce.spec.base import to_seconds
from mapreduce_operator.api.packed_text import UnknownVersionError
from mapreduce_operator.api.status import JobStatus
from mapreduce_operator.master.checkpoint import Checkpoint
from mapreduce_operator.master.conditions import cannot_resume
from mapreduce_operator.master.master import INTERVAL, Master
from mapreduce_operator.master.platform_messages import Demand, Observation, Obstacle
from mapreduce_operator.master.status_builder import Snapshot
from mapreduce_operator.service.platform import (
    PlanMissingError,
    Platform,
    StatusTooLargeError,
    SupersededError,
)

BYTES_PER_SECOND = 64 * 1024
SHORTEST_INTERVAL = 1.0
HEARTBEAT = 1.0
_EXIT_TIMED_OUT = (
    "a process was killed because a thread or an exit hook of the job's code did not end within "
    f"{EXIT_SECONDS:.0f} seconds, or faults.taskTimeout if that is less"
)

log = logging.getLogger(__name__)
Result = TypeVar("Result")
Outbox = asyncio.Queue[Directive | None]
"""A worker's stream. None ends it."""


def needs_master(spec: JobSpec, status: JobStatus | None) -> bool:
    if status is None or not status.ended:
        return True
    if status.phase != "Failed" or not status.checkpoint or not spec.retry:
        return False
    try:
        return spec.retry > Checkpoint.unpack(status.checkpoint).progress.retry
    except UnknownVersionError:
        return False


class JobDriver:
    def __init__(
        self,
        job: JobIdentity,
        spec: JobSpec,
        status: JobStatus | None,
        platform: Platform,
        default_workers: int = 2,
    ) -> None:
        self.job, self.default_workers = job, default_workers
        self.status = status or JobStatus()
        """As last stored."""
        self.last_turn = time.monotonic()
        self._spec, self._platform = spec, platform
        self._master: Master | None = None
        self._observation: Observation | None = None
        self._plan_obstacle: Obstacle | None = None
        self._streams: dict[str, Outbox] = {}
        self._demand: Demand | None = None
        self._stored_plans: set[str] = set()
        self._decided = asyncio.Event()
        self._open_slots: dict[str, float] = {}
        """The workers on which the job's code has yet to exit, and when each last said so."""
        self._slots_ended = asyncio.Event()

    async def run(self) -> JobStatus:
        try:
            master = await self._resume()
        except (UnknownVersionError, PlanMissingError) as error:
            return await self._give_up(error)
        self._master = master
        self._observe()
        tasks = [
            asyncio.create_task(loop(master)) for loop in (self._keep_storing, self._keep_deciding)
        ]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            done.pop().result()
        finally:
            self._master = None
            for task in tasks:
                task.cancel()
            for outbox in self._streams.values():
                if master.finished:
                    outbox.put_nowait(Directive(dismissed=True))
                outbox.put_nowait(None)
        return self.status

    def live_status(self) -> JobStatus:
        """Newer than `status`, without the packed fields."""
        return self._master.status(time.time()) if self._master else self.status

    def observe(self, observation: Observation) -> None:
        self._observation = observation
        self._observe()

    def update_spec(self, spec: JobSpec) -> None:
        self._spec = spec
        self._apply(lambda master, now: master.update_spec(spec, now))

    def set_default_workers(self, count: int) -> None:
        if count != self.default_workers:
            self.default_workers = count
            self._apply(Master.decide)

    def fail(self, reason: str, message: str) -> None:
        self._apply(lambda master, now: master.fail(reason, message, now))

    def dismiss_workers(self) -> None:
        """The job is deleted, so they have nothing to hand over."""
        for outbox in self._streams.values():
            outbox.put_nowait(Directive(dismissed=True))

    def connect(self, hello: Hello) -> Outbox | None:
        """None when this master is not ready for the worker, or is not its newest."""
        master = self._master
        if master is None or not master.accepts_workers or hello.highest_epoch > master.epoch:
            return None
        if earlier := self._streams.get(hello.worker):
            earlier.put_nowait(None)
        outbox = self._streams[hello.worker] = Outbox()
        self._apply(lambda master, now: master.join(hello, now))
        return outbox

    def report(self, worker: str, outbox: Outbox, report: Report) -> None:
        if self._master is not None and self._streams.get(worker) is outbox:
            self._master.report(worker, report, time.time())
            if report.open_slots:
                self._open_slots[worker] = time.monotonic()
            elif self._open_slots.pop(worker, None):
                self._slots_ended.set()
            if report.exit_timed_out:
                self._master.job.warn("ExitTimedOut", _EXIT_TIMED_OUT)
            self._deliver(self._master)

    def disconnect(self, worker: str, outbox: Outbox) -> None:
        if self._streams.get(worker) is outbox:
            del self._streams[worker]
            self._open_slots.pop(worker, None)
            self._apply(lambda master, _: master.disconnect(worker))

    def plan(self, name: str) -> bytes | None:
        return self._master.job.plans.get(name) if self._master else None

    async def _resume(self) -> Master:
        stored, plans = self.status.checkpoint, {}
        for name in Checkpoint.unpack(stored).plans if stored else ():
            plans[name] = await self._persist(self._platform.load_plan, name)
        self._stored_plans = set(plans)
        return Master(self._spec, self.status, plans, time.time())

    async def _give_up(self, error: Exception) -> JobStatus:
        self.status = cannot_resume(self.status, str(error), time.time())
        await self._persist(self._platform.store_status, self.status)
        self._platform.want_workers(Demand(self.status.epoch, count=0))
        return self.status

    def _observe(self) -> None:
        if (seen := self._observation) is not None:
            if self._plan_obstacle:
                seen = replace(seen, obstacles=(*seen.obstacles, self._plan_obstacle))
            self._apply(lambda master, now: master.observe(seen, now))

    def _apply(self, event: Callable[[Master, float], None]) -> None:
        if (master := self._master) is None:
            return
        master.wanted.default_count = self.default_workers
        event(master, time.time())
        self._deliver(master)
        if master.accepts_workers and (demand := master.demand()) != self._demand:
            self._demand = demand
            self._platform.want_workers(demand)

    def _deliver(self, master: Master) -> None:
        for worker, directive in master.take_directives().items():
            if outbox := self._streams.get(worker):
                outbox.put_nowait(directive)
        if master.must_store or master.job.output_owner:
            self._decided.set()

    async def _keep_deciding(self, master: Master) -> None:
        last_heartbeat = 0.0
        while True:
            await asyncio.sleep(INTERVAL)
            self.last_turn = time.monotonic()
            self._apply(Master.decide)
            if self.last_turn - last_heartbeat >= HEARTBEAT:
                last_heartbeat = self.last_turn
                for outbox in self._streams.values():
                    if outbox.empty():
                        outbox.put_nowait(Directive())

    async def _keep_storing(self, master: Master) -> None:
        """Decisions are stored at once. Progress waits until earlier writes have been paid for."""
        paid_until = 0.0
        while not master.finished:
            if not master.must_store and not master.job.output_owner:
                self._decided.clear()
                pause = max(SHORTEST_INTERVAL, paid_until - time.monotonic())
                await wait_at_most(self._decided, pause)
            try:
                await self._ask_about_owner(master)
                snapshot = master.snapshot(time.time())
                if snapshot.status.ended and self._open_slots:
                    await self._end_slots()
                    snapshot = master.snapshot(time.time())
                size = await self._store(master, snapshot)
            except SupersededError:
                raise
            except StatusTooLargeError as error:
                self.fail("StatusTooLarge", f"the job's status cannot be stored: {error}")
                await asyncio.sleep(SHORTEST_INTERVAL)
            except Exception as error:
                log.warning("cannot store the status of %s: %s", self.job.name, error)
                await asyncio.sleep(SHORTEST_INTERVAL)
            else:
                paid_until = max(paid_until, time.monotonic()) + size / BYTES_PER_SECOND

    async def _end_slots(self) -> None:
        """Whoever sees that the job has ended may read what its code writes on exit."""
        told: set[object] = set()
        silence = to_seconds(self._spec.faults.worker_timeout)
        deadline = time.monotonic() + STOP_SECONDS + EXIT_SECONDS + 2 * HEARTBEAT
        while (heard := self._open_slots.values()) and time.monotonic() < min(
            deadline, max(heard) + silence
        ):
            # A helper may open its slot just as the job ends.
            for stream in {self._streams[worker] for worker in self._open_slots} - told:
                stream.put_nowait(Directive(end_slots=True))
                told.add(stream)
            self._slots_ended.clear()
            await wait_at_most(self._slots_ended, INTERVAL)

    async def _ask_about_owner(self, master: Master) -> None:
        if master.job.output_owner:
            has_ended = await self._platform.job_has_ended(master.job.output_owner[0])
            self._apply(lambda master, now: master.resolve_owner(has_ended, now))

    async def _store(self, master: Master, snapshot: Snapshot) -> int:
        status, size = snapshot.status, 0
        if not await self._store_plans(snapshot):
            # The checkpoint may not name a plan that is not stored, but users need the reason.
            waiting = master.snapshot(time.time()).status
            shown = {"message": waiting.message, "conditions": waiting.conditions}
            status = self.status.model_copy(update=shown)
        if status != self.status:
            await self._platform.store_status(status)
            self.status, size = status, len(status.model_dump_json())
        for announcement in master.take_announcements(snapshot):
            self._platform.announce(announcement)
        if status is not snapshot.status:
            await asyncio.sleep(SHORTEST_INTERVAL)
            return size
        self._apply(lambda master, now: master.stored(snapshot, now))
        if self._stored_plans - snapshot.plans.keys():
            await self._platform.drop_plans(keep=snapshot.plans.keys())
            self._stored_plans &= snapshot.plans.keys()
        return size

    async def _store_plans(self, snapshot: Snapshot) -> bool:
        obstacle = None
        try:
            for name in snapshot.plans.keys() - self._stored_plans:
                await self._platform.store_plan(name, snapshot.plans[name])
                self._stored_plans.add(name)
        except SupersededError:
            raise
        except Exception as error:
            obstacle = Obstacle("PlanNotStored", f"the job's plan cannot be stored: {error}")
        if obstacle != self._plan_obstacle:
            self._plan_obstacle = obstacle
            self._observe()
        return obstacle is None

    async def _persist(self, call: Callable[..., Awaitable[Result]], argument: object) -> Result:
        while True:
            self.last_turn = time.monotonic()
            try:
                return await call(argument)
            except (SupersededError, PlanMissingError):
                raise
            except Exception as error:
                log.warning("cannot resume %s yet: %s", self.job.name, error)
                await asyncio.sleep(SHORTEST_INTERVAL)
