"""The master of one job. Events come in with the time; orders, a demand and a status go out.

Every event is handled alike: the board records what happened to attempts, the job moves along its
course, and the scheduler fills workers that have room.

Five decisions must outlive the master before anyone acts on them: its epoch, the start of a stage,
a plan, the choice to seal or to abandon, and the end. `Job.decisions` counts them, and nothing is
handed out until a snapshot that holds the latest has been stored. All else may be lost with the
master, because workers repeat it to the next one.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

from mapreduce.protocol.control import Hello, JobSnapshot, Orders, Report
from mapreduce.protocol.work import Cause, Failure, PlanJob, Success, Work
from mapreduce.spec import JobSpec
from mapreduce_operator.api.status import JobStatus, WorkersStatus
from mapreduce_operator.master.attempts import Board
from mapreduce_operator.master.checkpoint import Checkpoint
from mapreduce_operator.master.conditions import Conditions, message_of, phase_of
from mapreduce_operator.master.history_recorder import Journal, timestamp
from mapreduce_operator.master.job import RECONNECT_ALLOWANCE, Job
from mapreduce_operator.master.job_state import Activity
from mapreduce_operator.master.liveness import Staffing
from mapreduce_operator.master.node_health import NodeHealth
from mapreduce_operator.master.platform_messages import Demand, Notice, Observation, Obstacle
from mapreduce_operator.master.retries import JobFailedError
from mapreduce_operator.master.scheduler import Scheduler
from mapreduce_operator.master.step_status import StepLedger, statistics
from mapreduce_operator.master.task_placement import Placement
from mapreduce_operator.master.workers import Link, Roster, Worker

TICK = 0.25
# A longer gap between events means that the master was stalled, which is no worker's fault.
LONGEST_STEP = 0.5


@dataclass(frozen=True)
class Snapshot:
    status: JobStatus
    plans: Mapping[str, bytes]
    """To be stored before the status, which names them."""
    notices: int
    decisions: int


class Master:
    def __init__(
        self, spec: JobSpec, status: JobStatus | None, plans: Mapping[str, bytes], now: float
    ) -> None:
        status = status or JobStatus()
        self.epoch = status.epoch + 1
        self.default_workers = 2
        self._journal = Journal(status, now)
        self._roster = roster = Roster()
        self._health = NodeHealth(roster, [] if status.ended else status.workers.avoided_nodes)
        self._board = board = Board(roster, self._health, self._journal, spec.faults, self._check)
        self.job = Job(spec, board, roster, self._journal, StepLedger(spec, status.steps))
        if status.checkpoint:
            self.job.resume(Checkpoint.unpack(status.checkpoint), plans)
        self.job.lay_out_board()
        self._placement = Placement(roster, self._health)
        self._scheduler = Scheduler(board, roster, self._placement)
        self._staffing = Staffing(board, roster, self._health, spec)
        self._conditions = Conditions(status.conditions, self._journal)
        self._spec_json = spec.model_dump_json(exclude_none=True).encode()
        self._started = status.start_time.timestamp() if status.start_time else None
        if status.phase in ("Suspended", "Failed"):
            self._started = None
        self._stored_decisions = 0
        self._observed = self._suspended = False
        self._gathering = self.epoch > 1
        """A new master hears what every worker has done before it hands out anything."""
        self.tick(now)

    @property
    def accepts_workers(self) -> bool:
        return self._stored_decisions > 0

    @property
    def must_store(self) -> bool:
        return self._stored_decisions < self.job.decisions

    @property
    def finished(self) -> bool:
        return self.job.course.ended and not self.must_store

    def join(self, hello: Hello, now: float) -> None:
        with self._event(now):
            if hello.worker in self._roster.dismissed or self._suspended:
                self._roster.dismiss(hello.worker)
            else:
                self._roster.admit(hello, self._board.clock)

    def report(self, name: str, report: Report, now: float) -> None:
        worker = self._roster.workers.get(name)
        if worker is None or worker.link is Link.AWAY:
            return
        with self._event(now, worker):
            worker.heard = self._board.clock
            for finished in report.finished:
                if finished.attempt in worker.attempts:
                    self._note_rival(finished.outcome)
                self._board.finish(worker, finished)
            for running in report.running:
                self._board.note_progress(worker, running)
            if worker.link is Link.CATCHING_UP and report.complete:
                self._board.catch_up(worker)
            for holder in report.unreachable:
                self._staffing.cut_off(worker, holder)

    def disconnect(self, name: str) -> None:
        if worker := self._roster.workers.get(name):
            worker.link = Link.AWAY

    def observe(self, observation: Observation, now: float) -> None:
        with self._event(now):
            self._observed = self._board.freed_tasks = True
            self._placement.observation = observation
            self._staffing.observe(observation)
            for warning in observation.warnings:
                self.job.warn(warning.reason, warning.message)
            if observation.refusal and not self.job.course.failure_reason:
                self.job.fail(observation.refusal.reason, observation.refusal.message)

    def update_spec(self, spec: JobSpec, now: float) -> None:
        self.job.spec = spec
        self.tick(now)

    def settle_rival(self, has_ended: bool, now: float) -> None:
        """The answer to whether `job.rival`, which has claimed the output, is over."""
        with self._event(now):
            if self.job.rival is not None:
                (rival, message), self.job.rival = self.job.rival, None
                if not has_ended:
                    self.job.fail("OutputOwned", message, clean_up=False)
                self.job.ended_rival = rival.uid

    def fail(self, reason: str, message: str, now: float) -> None:
        with self._event(now):
            self.job.fail(reason, message)

    def tick(self, now: float) -> None:
        with self._event(now, ticking=True):
            self._follow_spec(now)
            self._staffing.bury_silent_workers()
            self._health.expire(self._board.clock)
            refusal = self._staffing.observation.refusal
            if refusal and self.job.is_committing and not self._roster.workers:
                self.job.fail(refusal.reason, refusal.message)  # No worker will ever come.
            if not self._gathering:
                self._staffing.retire_surplus(self._wanted_workers)
        stage = self._board.stage
        if stage is not None and self._may_hand_out and self.job.spec.faults.backup_tasks:
            self._scheduler.start_backups(stage)
        self._roster.spread_news()
        # A job that waits must not rewrite its status every second.
        if any(self._board.attempts()) and self._journal.sample_is_due():
            self._sample()

    def stored(self, snapshot: Snapshot, now: float) -> None:
        with self._event(now):
            self._board.freed_tasks |= snapshot.decisions > self._stored_decisions
            self._stored_decisions = snapshot.decisions

    def take_orders(self) -> dict[str, Orders]:
        return self._roster.take_orders()

    def demand(self) -> Demand:
        seen, stage = self._staffing.observation, self.job.stage
        present = seen.started | seen.starting | seen.gone.keys()
        return Demand(
            epoch=self.epoch,
            count=0 if self.finished or self._suspended else self._wanted_workers,
            dismissed=frozenset(self._roster.dismissed & present),
            avoided_nodes=frozenset(self._health.avoided),
            input_bytes_by_node=stage.bytes_by_node if stage else {},
            planned=stage is not None or self.job.course.stage > 0,
        )

    def snapshot(self, now: float) -> Snapshot:
        status = self.status(now)
        status.checkpoint = self.job.checkpoint().pack()
        status.history = self._journal.packed_history(
            attempt for attempt in self._board.attempts() if not attempt.fetching
        )
        notices = len(self._journal.notices)
        return Snapshot(status, dict(self.job.plans), notices, self.job.decisions)

    def take_notices(self, stored: Snapshot) -> list[Notice]:
        notices = self._journal.notices[: stored.notices]
        del self._journal.notices[: stored.notices]
        return notices

    def status(self, now: float) -> JobStatus:
        """What users see, without the packed fields."""
        job, course, ready = self.job, self.job.course, len(self._roster.ready())
        if job.stage is not None:
            job.steps.update(course, job.stage, sealed=False)
        if course.ended:
            self._sample()
        phase = phase_of(course, self._suspended, ready > 0)
        obstacles = self._obstacles() if phase in ("Pending", "Running") else []
        message, totals = message_of(job, phase, obstacles), job.totals
        step = job.steps.entries[course.step]
        return JobStatus(
            phase=phase,
            message=message,
            conditions=self._conditions.update(course, phase, message, obstacles),
            start_time=None if self._started is None else timestamp(self._started),
            completion_time=timestamp(now) if course.ended else None,
            maps=f"{step.map.completed}/{step.map.total}",
            reduces=f"{step.reduce.completed}/{step.reduce.total}",
            counters=dict(sorted(totals.counters.items())),
            statistics=statistics(totals.counts),
            steps=list(job.steps.entries),
            workers=WorkersStatus(
                ready=0 if course.ended else ready,
                lost=self._journal.workers_lost,
                avoided_nodes=sorted(self._health.avoided)[:100],
            ),
            failures=list(self._journal.failures),
            epoch=self.epoch,
        )

    @contextmanager
    def _event(
        self, now: float, worker: Worker | None = None, *, ticking: bool = False
    ) -> Iterator[None]:
        # Workers are turned away until the epoch is stored, so that time is not their silence.
        if self.accepts_workers:
            self._board.clock += min(max(0.0, now - self._journal.now), LONGEST_STEP)
        self._journal.now = now
        try:
            yield
            self.job.advance()
        except JobFailedError as failure:
            self.job.fail(failure.reason, failure.message)
            if worker is not None and worker.link is Link.CATCHING_UP:
                worker.link = Link.READY
        self._hand_out(worker, ticking or (self._board.freed_tasks and self._roster.is_small))

    @property
    def _wanted_workers(self) -> int:
        return self.job.spec.workers.count or self.default_workers

    @property
    def _may_hand_out(self) -> bool:
        return self._observed and not (self.must_store or self._gathering or self.job.course.ended)

    def _hand_out(self, worker: Worker | None, to_all: bool) -> None:
        course, board = self.job.course, self._board
        if self._gathering and self._observed:
            waited = board.clock > RECONNECT_ALLOWANCE + self._staffing.timeout
            self._gathering = not (waited or self._staffing.all_have_caught_up())
        if not self.must_store:
            maps = self.job.stage.maps.total if self.job.stage else 0
            plans = course.job_plan, course.stage_plan
            self._roster.brief(JobSnapshot(self.epoch, self._spec_json, course.stage, *plans, maps))
        if not self._may_hand_out:
            return
        if board.stage is not None:
            workers = self._roster.ready() if to_all else [worker] if worker else []
            self._scheduler.fill(board.stage, workers)
        elif not any(board.attempts()) and (chore := self._chore()):
            self._scheduler.start_chore(chore)
        board.freed_tasks = False

    def _chore(self) -> Work | None:
        if self.job.course.activity is not Activity.PLANNING_JOB:
            return self.job.chore()
        topology = self._staffing.observation.topology
        if topology is None or self.job.rival or not self._staffing.may_plan():
            return None
        for what, (absent, _) in self._staffing.missing_nodes().items():
            self.job.warn("NodesDown", f"{what} is planned without {', '.join(absent)}")
        nodes, course = sorted(self._roster.by_node), self.job.course
        return PlanJob(topology, nodes, self.job.ended_rival, course.stage, course.finished_rounds)

    def _check(self, success: Success) -> None:
        self.job.check(success)

    def _note_rival(self, outcome: Success | Failure) -> None:
        if isinstance(outcome, Failure) and outcome.cause is Cause.OUTPUT_OWNED and outcome.owner:
            planning = self.job.course.activity is Activity.PLANNING_JOB
            if not planning or outcome.owner.uid == self.job.ended_rival:
                raise JobFailedError("OutputOwned", outcome.message)
            self.job.rival = outcome.owner, outcome.message

    def _follow_spec(self, now: float) -> None:
        job = self.job
        if job.course.failure_reason or job.course.ended:
            return
        if (job.spec.suspend and not job.is_committing) != self._suspended:
            self._suspended = not self._suspended
            self._started = self._started if self._suspended else None
            job.decisions += 1
        if self._suspended:
            for worker in list(self._roster.workers.values()):
                self._board.remove_worker(worker, None)
            return
        if self._started is None:
            self._started = now
        deadline = job.spec.active_deadline_seconds
        if deadline is not None and now - self._started >= deadline and not job.is_committing:
            message = f"the job ran for longer than activeDeadlineSeconds ({deadline})"
            raise JobFailedError("DeadlineExceeded", message)

    def _obstacles(self) -> list[Obstacle]:
        seen, stage = self._staffing.observation, self._board.stage
        down: list[str] = []
        reason, held = "InputUnavailable", "some input"
        if self.job.course.activity is Activity.PLANNING_JOB:
            for what, (absent, spare) in self._staffing.missing_nodes().items():
                if len(seen.down_nodes.intersection(absent)) > spare:
                    down = absent
                    if what.startswith("claim "):  # It may hold only the output.
                        reason, held = "NodeUnavailable", f"the {what}"
                    break
        elif stage is not None and stage.needs_maps and not self._gathering:
            index = self._placement.unreadable_task(stage.maps)
            down = [] if index is None else list(stage.maps.replicas[index].nodes)
        found = [*seen.obstacles, *self._staffing.obstacles()]
        if down:
            message = f"{held} is only on {', '.join(down)}, where no worker is running"
            found.insert(0, Obstacle(reason, message))
        return found

    def _sample(self) -> None:
        stage = self._board.stage
        if stage is None:
            self._journal.sample(0, 0)
            return
        read = sum(a.fraction * stage.split_bytes[a.id.index] for a in stage.maps.attempts())
        self._journal.sample(int(read), sum(a.fetched_bytes for a in stage.reduces.attempts()))
