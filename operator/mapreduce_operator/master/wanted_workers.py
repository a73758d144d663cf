"""Which kind of worker the job wants now, and how many. Workers of other kinds leave.

The job's own workers plan it, so its fingerprints do not depend on where a retry begins. A step's
workers plan its stages, run them and seal them. A sealed stage is in the output's store, so workers
that leave between steps take nothing with them.
"""

from mapreduce_operator.master.attempts import AttemptTracker
from mapreduce_operator.master.job_sequencer import JobSequencer
from mapreduce_operator.master.job_state import JobState
from mapreduce_operator.master.platform_messages import Observation
from mapreduce_operator.master.worker_kinds import JOB_KIND, WorkerKind, kind_of, kinds_of_steps
from mapreduce_operator.master.workers import StreamState, Worker


class WantedWorkers:
    def __init__(self, job: JobSequencer, tracker: AttemptTracker) -> None:
        self._job, self._tracker, self._pool = job, tracker, tracker.pool
        self._kinds = kinds_of_steps(job.spec)
        self.default_count = 2
        """The platform's choice, for a job that states none."""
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
        spec, progress = self._job.spec, self._job.progress
        planned = progress.state is not JobState.PLANNING_JOB
        in_step = planned and self.kind == self._kinds[progress.step]
        own = spec.steps[progress.step].workers if spec.steps and in_step else None
        return (own and own.count) or spec.workers.count or self.default_count

    @property
    def others_remain(self) -> bool:
        """While any does, no task is handed out."""
        return bool(self._leaving)

    def retire_others(self, seen: Observation, heard: Worker | None, *, check_all: bool) -> None:
        """A worker is dismissed once its slots have ended, so that the code's exit hooks run."""
        kind, pool = self.kind, self._pool
        workers = [heard] if heard else []
        if check_all or kind != self._followed:
            self._followed, workers = kind, list(pool.workers.values())
            self._leaving = {n: told for n, told in self._leaving.items() if n in pool.workers}
            for name in sorted((seen.started | seen.starting) - pool.workers.keys()):
                if name not in pool.dismissed and kind_of(name) != kind:
                    pool.dismiss(name)
        for worker in workers:
            if kind_of(worker.name) == kind:
                self._leaving.pop(worker.name, None)
            elif worker.name in pool.workers:
                self._retire(worker)

    def note_joined(self, name: str) -> None:
        """The order to end its slots may have been lost with its last stream."""
        if name in self._leaving:
            self._leaving[name] = False

    def _retire(self, worker: Worker) -> None:
        told = self._leaving.get(worker.name, False)
        if worker.connection is not StreamState.READY:
            self._leaving[worker.name] = False
        elif not worker.open_slots:
            self._leaving.pop(worker.name, None)
            self._tracker.remove_worker(worker, None)
        elif not told:
            self._leaving[worker.name] = self._pool.orders_for(worker).end_slots = True
