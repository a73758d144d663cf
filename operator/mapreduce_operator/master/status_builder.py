"""Turns what a master knows into the status that users see and the next master resumes from."""

from collections.abc import Mapping
from dataclasses import dataclass

from mapreduce_operator.api.run_time import seconds_run
from mapreduce_operator.api.status import JobStatus, WorkersStatus
from mapreduce_operator.master.attempts import AttemptTracker
from mapreduce_operator.master.conditions import conditions_of, message_of, phase_of, with_queue
from mapreduce_operator.master.counters import total_of
from mapreduce_operator.master.history_recorder import shorten, timestamp
from mapreduce_operator.master.job_sequencer import JobSequencer
from mapreduce_operator.master.job_state import JobState
from mapreduce_operator.master.job_statistics import job_statistics
from mapreduce_operator.master.liveness import Liveness
from mapreduce_operator.master.master_state import MasterState
from mapreduce_operator.master.platform_messages import Obstacle, Queued
from mapreduce_operator.master.task_placement import TaskPlacement

_NO_ROOM = ("Unschedulable", "QuotaExceeded")


@dataclass(frozen=True)
class Snapshot:
    status: JobStatus
    plans: Mapping[str, bytes]
    """To be stored before the status, which names them."""
    announcements: int
    decisions: int
    departed: frozenset[str] = frozenset()
    """Leaving workers that may be dismissed once this is stored."""


class StatusBuilder:
    def __init__(
        self,
        job: JobSequencer,
        tracker: AttemptTracker,
        liveness: Liveness,
        placement: TaskPlacement,
        stored: JobStatus,
    ) -> None:
        self._job, self._tracker, self._liveness = job, tracker, liveness
        self._placement, self._recorder = placement, tracker.recorder
        self._epoch, self._conditions = stored.epoch + 1, stored.conditions
        since = None if stored.phase in ("Suspended", "Failed") else stored.start_time
        self.started = since.timestamp() if since else None
        self._earlier_seconds = stored.earlier_seconds if since else seconds_run(stored)

    def begin_again(self) -> None:
        """After a suspension. The deadline starts anew, and the duration goes on."""
        if self.started is not None:
            self._earlier_seconds += max(0.0, self._recorder.last_activity - self.started)
        self.started = None

    def snapshot(self, now: float, state: MasterState) -> Snapshot:
        """The status to store. Each condition that it newly shows is announced."""
        status = self.status(now, state)
        known = {(old.type, old.reason) for old in self._conditions if old.status == "True"}
        for new in status.conditions:
            if (
                new.status == "True"
                and new.type != "Warning"
                and (new.type, new.reason) not in known
            ):
                warning = new.type in ("Failed", "Stuck")
                self._recorder.announce(new.reason, status.message, warning=warning)
        self._conditions = status.conditions
        if status.ended:
            self.add_point()
        status.checkpoint = self._job.checkpoint().pack()
        status.history = self._recorder.packed_history(
            attempt for attempt in self._tracker.attempts() if not attempt.fetching
        )
        announcements = len(self._recorder.announcements)
        return Snapshot(status, dict(self._job.plans), announcements, self._job.decisions)

    def status(self, now: float, state: MasterState) -> JobStatus:
        """What users see, without the packed fields. Asking changes nothing."""
        job, progress = self._job, self._job.progress
        ready = sum(not worker.leaving for worker in self._tracker.pool.ready())
        phase = phase_of(progress, state is MasterState.SUSPENDED, ready > 0)
        active = phase in ("Pending", "Running")
        obstacles = self._obstacles(state) if active else []
        shortages = [each for each in obstacles if each.reason in _NO_ROOM]
        shortages = shortages if self._has_workers_to_go_on() else []
        obstacles = [each for each in obstacles if each not in shortages]
        message = message_of(job, phase, obstacles, self._sampled())
        message += "".join(f"; {shorten(each.message, 500)}" for each in shortages[:1])
        queued = self._liveness.observation.queued if active else Queued()
        steps, totals = job.steps, total_of(*job.subtotals)
        step = steps[progress.step]
        status = JobStatus(
            phase=phase,
            message=with_queue(message, queued, bool(ready or obstacles)),
            start_time=None if self.started is None else timestamp(self.started),
            completion_time=timestamp(now) if progress.ended else None,
            earlier_seconds=round(self._earlier_seconds, 3),
            maps=f"{step.map.completed}/{step.map.total}",
            reduces=f"{step.reduce.completed}/{step.reduce.total}",
            counters=dict(sorted(totals.counters.items())),
            statistics=job_statistics(job, totals.counts, steps[-1]),
            steps=steps,
            workers=WorkersStatus(
                ready=0 if progress.ended else ready,
                lost=self._recorder.workers_lost,
                avoided_nodes=sorted(self._tracker.health.avoided)[:100],
            ),
            failures=list(self._recorder.failures),
            epoch=self._epoch,
        )
        stuck = obstacles[0].reason if obstacles else None
        status.conditions = conditions_of(
            self._conditions, progress, status, stuck, bool(queued.workers), timestamp(now)
        )
        return status

    def _sampled(self) -> float:
        """How far range sampling has come, if it is slow."""
        if self._job.progress.state is not JobState.PLANNING_STAGE:
            return 0.0
        slow = [each for each in self._tracker.attempts() if each.advanced - each.began >= 1]
        return max((each.fraction for each in slow), default=0.0)

    def _has_workers_to_go_on(self) -> bool:
        """Then pods that find no room only make the job slower."""
        if self._job.progress.state is JobState.PLANNING_JOB and any(
            len(absent) > spare for absent, spare in self._liveness.missing_nodes().values()
        ):
            return False
        tracker = self._tracker
        if any(table.for_larger_workers for table in tracker.tables.values()) and all(
            attempt.fetching and not attempt.alone for attempt in tracker.attempts()
        ):
            return False
        # A new master knows nothing of a worker until it calls, which it is about to.
        workers = tracker.pool.workers.values()
        return any(worker.writes_output or not worker.address for worker in workers)

    def _obstacles(self, state: MasterState) -> list[Obstacle]:
        seen, stage = self._liveness.observation, self._tracker.stage
        down: list[str] = []
        reason, data = "InputUnavailable", "some input"
        if self._job.progress.state is JobState.PLANNING_JOB:
            for what, (absent, spare) in self._liveness.missing_nodes().items():
                if len(seen.down_nodes.intersection(absent)) > spare:
                    down = absent
                    if what.startswith("claim "):  # It may hold only the output.
                        reason, data = "NodeUnavailable", f"the {what}"
                    break
        elif stage is not None and stage.needs_maps and state is MasterState.SCHEDULING:
            index = self._placement.unreadable_task(stage.maps)
            down = [] if index is None else list(stage.maps.replicas[index].nodes)
        found = [*seen.obstacles, *self._liveness.obstacles()]
        if down and seen.queued.nodes.isdisjoint(down):
            message = f"{data} is only on {', '.join(down)}, where no worker is running"
            found.insert(0, Obstacle(reason, message))
        return found

    def add_point(self) -> None:
        stage = self._tracker.stage
        if stage is None:
            self._recorder.add_point(0, 0)
            return
        read = sum(a.fraction * stage.split_bytes[a.id.index] for a in stage.maps.attempts())
        self._recorder.add_point(int(read), sum(a.fetched_bytes for a in stage.reduces.attempts()))
