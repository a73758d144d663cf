"""Which kind of worker the job wants now, and how many. Workers of other kinds leave.

The job's own workers plan it, so its fingerprints do not depend on where a retry begins. A step's
workers plan its stages, run them and seal them. A sealed stage is in the output's store, so workers
that leave between steps take nothing with them.
"""

from collections import Counter

from mapreduce.protocol.work import Topology
from mapreduce.spec import StepWorkers
from mapreduce.spec.base import to_bytes
from mapreduce_operator.master.attempts import AttemptTracker
from mapreduce_operator.master.growth import Growth
from mapreduce_operator.master.job_sequencer import JobSequencer
from mapreduce_operator.master.job_state import JobState
from mapreduce_operator.master.liveness import Liveness
from mapreduce_operator.master.out_of_memory import MemoryBounds
from mapreduce_operator.master.platform_messages import LargerWorkers
from mapreduce_operator.master.surplus import surplus_workers
from mapreduce_operator.master.worker_kinds import (
    JOB_KIND,
    WorkerKind,
    kind_of,
    kinds_of_steps,
    settings_of,
)
from mapreduce_operator.master.workers import StreamState, Worker

_NO_SETTINGS = StepWorkers()


class WantedWorkers:
    def __init__(self, job: JobSequencer, tracker: AttemptTracker, liveness: Liveness) -> None:
        self._job, self._tracker, self._pool = job, tracker, tracker.pool
        self._kinds = kinds_of_steps(job.spec)
        self.default_count = 2
        """The platform's choice of where a job that states no count starts, and returns to."""
        self._liveness, self._growth = liveness, Growth(tracker)
        self._for_work = len(self._pool.staying())
        self._kinds_heard: set[WorkerKind] = set()
        self._followed: WorkerKind | None = None
        self._leaving: dict[str, bool] = {}
        """Workers of other kinds, and whether each has been told to end its slots."""

    @property
    def kind(self) -> WorkerKind:
        progress = self._job.progress
        if progress.cleaning_up or progress.ended:
            # Any worker can clean up, and there is little time to start others.
            staying = (kind_of(name) for name in self._pool.workers if name not in self._leaving)
            return next((kind for kind in staying if kind in self._kinds), JOB_KIND)
        return JOB_KIND if progress.state is JobState.PLANNING_JOB else self._kinds[progress.step]

    @property
    def count(self) -> int:
        fewest, most = self._bounds
        room = most - sum(each.count for each in self.larger)
        return max(fewest, min(room, self._for_work))

    @property
    def larger(self) -> tuple[LargerWorkers, ...]:
        """One for each task that needs one, and at most as many as ordinary.

        Map tasks come first, since reduce tasks wait for them, and then the largest.
        """
        stage = self._tracker.stage
        needed = [
            need
            for table in self._tracker.tables.values()
            if table.alone and not (stage and table is stage.maps and not stage.needs_maps)
            for need in sorted(table.for_larger_workers.items(), reverse=True)
        ]
        if not needed:
            return ()
        (fewest, most), memory = self._bounds, self.memory
        room, counts = most - fewest or most, Counter[int]()
        for doublings, tasks in needed:
            counts[doublings] += min(tasks, room - counts.total())
        return tuple(
            LargerWorkers(doublings, memory.after(doublings), memory.most, count)
            for doublings, count in (+counts).items()
        )

    @property
    def memory(self) -> MemoryBounds:
        seen, own = self._liveness.observation, self._step_settings
        most = to_bytes(own.max_memory or self._job.spec.workers.max_memory or 0)
        if (ordinary := seen.memory.get(self.kind)) is None:
            return MemoryBounds(0, most, "the workers share this machine's memory. Try fewer")
        why_fixed = "only one worker can mount the job's claim" if seen.one_worker_only else ""
        return MemoryBounds(ordinary.limit or ordinary.request, most, why_fixed)

    @property
    def kind_can_start(self) -> bool:
        return self.kind in self._kinds_heard

    @property
    def _step_settings(self) -> StepWorkers:
        spec, progress = self._job.spec, self._job.progress
        planned = progress.state is not JobState.PLANNING_JOB
        in_step = planned and self.kind == self._kinds[progress.step]
        own = spec.steps[progress.step].workers if spec.steps and in_step else None
        return own or _NO_SETTINGS

    @property
    def _bounds(self) -> tuple[int, int]:
        """A step's `count` or `max` replaces both of the job's."""
        own, seen = self._step_settings, self._liveness.observation
        stated = own if own.count or own.max else self._job.spec.workers
        if fixed := stated.count or int(seen.one_worker_only):
            return fixed, fixed
        most = stated.max or max(seen.default_max, self.default_count)
        return min(most, self.default_count), most

    def follow_work(self, *, is_rate_limited: bool) -> None:
        """Choose the count, and give back the workers beyond it."""
        seen, growth = self._liveness.observation, self._growth
        staying = self._pool.staying()
        growth.time_starts(seen)
        fewest, most = self._bounds
        larger = [worker for worker in staying if worker.doublings]
        growth.note_busy(staying if fewest < most else larger)
        spare = Counter(worker.doublings for worker in larger)
        spare.subtract({each.doublings: each.count for each in self.larger})
        for worker in larger:
            if spare[worker.doublings] > 0 and growth.is_idle(worker):
                spare[worker.doublings] -= 1
                self._pool.ask_to_leave(worker)
        workers = [worker for worker in staying if not worker.doublings]
        may_go, self._for_work = workers, 0
        if fewest < most:
            spec = self._job.spec
            slots = settings_of(spec, self.kind).slots or spec.workers.slots
            growth.follow_backlog(slots, is_rate_limited=is_rate_limited)
            idle = [worker for worker in workers if growth.is_idle(worker)]
            busy = len(workers) - len(idle)
            self._for_work = max(busy, growth.for_backlog(seen))
            may_go = idle if busy <= most else workers
        topology, avoided = seen.topology or Topology(), self._tracker.health.avoided
        for worker in surplus_workers(workers, self.count, may_go, topology, avoided):
            self._pool.ask_to_leave(worker)

    @property
    def others_remain(self) -> bool:
        """While any does, no task is handed out."""
        return bool(self._leaving)

    def retire_others(self, heard: Worker | None, *, check_all: bool) -> None:
        """A worker is dismissed once its slots have ended, so that the code's exit hooks run."""
        kind, pool, seen = self.kind, self._pool, self._liveness.observation
        is_same = kind == self._followed and (heard is None or heard.kind == kind)
        if is_same and not (check_all or self._leaving):
            return
        workers = [heard] if heard else []
        if self._followed not in (None, kind):
            self._for_work = 0
            self._growth.forget_backlog()
        if check_all or kind != self._followed:
            self._followed, workers = kind, list(pool.workers.values())
            self._leaving = {n: told for n, told in self._leaving.items() if n in pool.workers}
            for name in sorted((seen.started | seen.starting) - pool.workers.keys()):
                if name not in pool.dismissed and kind_of(name) != kind:
                    pool.dismiss(name)
        for worker in workers:
            if worker.kind == kind:
                self._leaving.pop(worker.name, None)
            elif worker.name in pool.workers:
                self._retire(worker)

    def note_joined(self, name: str) -> None:
        """The directive to end its slots may have been lost with its last stream."""
        self._kinds_heard.add(kind_of(name))
        if name in self._leaving:
            self._leaving[name] = False

    def _retire(self, worker: Worker) -> None:
        told = self._leaving.get(worker.name, False)
        if not worker.address:  # It is from the checkpoint, and may have been dismissed since.
            self._pool.ask_to_leave(worker)
        if worker.connection is not StreamState.READY:
            self._leaving[worker.name] = False
        elif not worker.open_slots:
            self._leaving.pop(worker.name, None)
            self._tracker.remove_worker(worker, None)
        elif not told:
            self._leaving[worker.name] = self._pool.directive_for(worker).end_slots = True
