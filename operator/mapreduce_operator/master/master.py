"""The master of one job. Messages come in with the time; directives, a demand and a status go out.

Every message is handled alike: the tracker records what happened to attempts (`task_state.py`), the
job takes the transitions that are due (`job_state.py`), and the scheduler fills workers with room.

Five decisions must outlive the master before anyone acts on them: its epoch, the start of a stage,
a plan, the choice to seal or to abandon, and the end. `job.decisions` counts them, and nothing is
handed out until a snapshot that holds the latest has been stored. All else may be lost with the
master, because workers repeat it to the next one.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace

from mapreduce.protocol.control import Directive, Hello, JobUpdate, Report, Running
from mapreduce.protocol.work import Cause, Failure, PlanJob, Success, Work
from mapreduce.spec import JobSpec
from mapreduce_operator.api.status import JobStatus
from mapreduce_operator.master.attempts import AttemptTracker
from mapreduce_operator.master.checkpoint import Checkpoint
from mapreduce_operator.master.departures import Departures
from mapreduce_operator.master.failure_policy import JobFailedError
from mapreduce_operator.master.helper_assignment import HelperAssignment
from mapreduce_operator.master.history_recorder import HistoryRecorder
from mapreduce_operator.master.job_sequencer import RECONNECT_ALLOWANCE, JobSequencer
from mapreduce_operator.master.job_state import JobState
from mapreduce_operator.master.liveness import UNOBSERVED, Liveness
from mapreduce_operator.master.master_state import MASTER_TRANSITIONS, MasterState
from mapreduce_operator.master.node_health import NodeHealth
from mapreduce_operator.master.out_of_memory import MemoryBounds
from mapreduce_operator.master.platform_messages import Announcement, Demand, Observation
from mapreduce_operator.master.rate_limits import RateLimits
from mapreduce_operator.master.scheduler import Scheduler
from mapreduce_operator.master.stage_clock import StageClock
from mapreduce_operator.master.status_builder import Snapshot, StatusBuilder
from mapreduce_operator.master.task_placement import TaskPlacement
from mapreduce_operator.master.transitions import check_transition
from mapreduce_operator.master.wanted_workers import WantedWorkers
from mapreduce_operator.master.workers import StreamState, Worker, WorkerPool

INTERVAL = 0.25
# A longer gap between messages means that the master was stalled, which is no worker's fault.
LONGEST_GAP = 0.5


class Master:
    def __init__(
        self, spec: JobSpec, status: JobStatus | None, plans: Mapping[str, bytes], now: float
    ) -> None:
        status = status or JobStatus()
        self.epoch = status.epoch + 1
        self._recorder = HistoryRecorder(status, now)
        self._pool = pool = WorkerPool()
        self._health = NodeHealth(pool, [] if status.ended else status.workers.avoided_nodes)
        self._tracker = tracker = AttemptTracker(
            pool, self._health, self._recorder, spec.faults, self._check, self._memory
        )
        self.job = JobSequencer(spec, tracker, status.steps)
        if status.checkpoint:
            self.job.resume(Checkpoint.unpack(status.checkpoint), plans)
        self.job.open_tasks()
        self._liveness = Liveness(tracker, spec)
        self.wanted = WantedWorkers(self.job, tracker, self._liveness)
        self._departures = Departures(tracker)
        self._placement = TaskPlacement(tracker, self._liveness)
        self._rate_limits = RateLimits(pool, is_first_master=self.epoch == 1)
        self._scheduler = Scheduler(tracker, self._placement)
        self._helpers = HelperAssignment(tracker, self._may_help)
        self._stateful_fields: set[str] = set()
        self._status = StatusBuilder(self.job, tracker, self._liveness, self._placement, status)
        self._spec_json = spec.model_dump_json(exclude_none=True).encode()
        self._stage_clock = StageClock(tracker)
        self._stored_decisions = 0
        self.state = MasterState.RECOVERING
        self.decide(now)

    @property
    def accepts_workers(self) -> bool:
        return self._stored_decisions > 0

    @property
    def must_store(self) -> bool:
        return self._stored_decisions < self.job.decisions

    @property
    def finished(self) -> bool:
        return self.job.progress.ended and not self.must_store

    def join(self, hello: Hello, now: float) -> None:
        with self._handling(now):
            if hello.worker in self._pool.dismissed:
                self._pool.dismiss(hello.worker)
            else:
                self._pool.admit(hello, self._tracker.clock)
                self.wanted.note_joined(hello.worker)
                self._departures.note_joined(self._pool.workers[hello.worker])

    def report(self, name: str, report: Report, now: float) -> None:
        worker = self._pool.workers.get(name)
        if worker is None or worker.connection is StreamState.CLOSED:
            return
        worker.open_slots = report.open_slots
        is_ready = worker.connection is StreamState.READY
        if is_ready and report.is_heartbeat and not self._pool.is_small:
            # Most of a large job's messages are these, and the next `decide` responds to them all.
            self._advance_clock(now)
            self._note_progress(worker, report)
            return
        with self._handling(now, worker):
            for finished in report.finished:
                if isinstance(finished.result, Failure) and finished.attempt in worker.attempts:
                    self._note_owner(finished.result)
                self._tracker.finish(worker, finished)
            self._note_progress(worker, report)
            if worker.connection is StreamState.CATCHING_UP and report.complete:
                self._tracker.catch_up(worker)
            self._departures.take_report(worker, report)
            for request in report.permit_requests:
                self._rate_limits.ask(worker, request, self._tracker.clock)
            for holder in report.unreachable:
                self._liveness.separate(worker, holder)

    def disconnect(self, name: str) -> None:
        if worker := self._pool.workers.get(name):
            worker.connection = StreamState.CLOSED

    def observe(self, observation: Observation, now: float) -> None:
        with self._handling(now):
            self._tracker.freed_tasks = True
            self._departures.observe(observation)
            self._liveness.observe(observation)
            self._departures.charge_for_overuse(observation)
            for warning in observation.warnings:
                self.job.warn(warning.reason, warning.message)
            if observation.refusal and not self.job.progress.cleaning_up:
                self.job.fail(observation.refusal.reason, observation.refusal.message)

    def update_spec(self, spec: JobSpec, now: float) -> None:
        self.job.spec = spec
        self.decide(now)

    def resolve_owner(self, has_ended: bool, now: float) -> None:
        """The answer to whether `job.output_owner`, which has claimed the output, is over."""
        with self._handling(now):
            if self.job.output_owner is not None:
                (owner, message), self.job.output_owner = self.job.output_owner, None
                if not has_ended:
                    self.job.fail("OutputOwned", message, clean_up=False)
                self.job.ended_owner = owner.uid

    def fail(self, reason: str, message: str, now: float) -> None:
        with self._handling(now):
            self.job.fail(reason, message)

    def decide(self, now: float) -> None:
        with self._handling(now, is_timer=True):
            self._follow_spec(now)
            self._liveness.remove_silent_workers()
            self._health.expire(self._tracker.clock)
            refusal = self._liveness.observation.refusal
            if refusal and self.job.is_committing and not self._pool.workers:
                self.job.fail(refusal.reason, refusal.message)  # No worker will ever come.
            if self.state is MasterState.SCHEDULING and not self.wanted.others_remain:
                is_limited = self._rate_limits.any_is_reached(self._tracker.clock)
                self.wanted.follow_work(is_rate_limited=is_limited)
        stage = self._tracker.stage
        if stage is not None and self._may_hand_out and self.job.spec.faults.backup_tasks:
            self._scheduler.start_backups(stage)
        self._pool.send_peer_changes()
        # A job that waits must not rewrite its status every second.
        if self._tracker.any_running and self._recorder.point_is_due():
            self._status.add_point()

    def stored(self, snapshot: Snapshot, now: float) -> None:
        with self._handling(now):
            self._tracker.freed_tasks |= snapshot.decisions > self._stored_decisions
            self._stored_decisions = snapshot.decisions
            self._departures.dismiss(snapshot.departed)
            if not self.must_store:
                self._pool.send_job_update(self._job_update())

    def take_directives(self) -> dict[str, Directive]:
        return self._pool.take_directives()

    def demand(self) -> Demand:
        seen, stage = self._liveness.observation, self.job.stage
        present = seen.started | seen.starting | seen.gone.keys()
        return Demand(
            epoch=self.epoch,
            count=0 if self.finished or self._suspended else self.wanted.count,
            kind=self.wanted.kind,
            larger=self.wanted.larger,
            kind_can_start=self.wanted.kind_can_start,
            dismissed=frozenset(self._pool.dismissed & present),
            leaving=frozenset(name for name, each in self._pool.workers.items() if each.leaving),
            avoided_nodes=frozenset(self._health.avoided),
            input_bytes_by_node=stage.bytes_by_node if stage else {},
            planned=stage is not None or self.job.progress.stage > 0,
        )

    def snapshot(self, now: float) -> Snapshot:
        snapshot = self._status.snapshot(now, self.state)
        return replace(snapshot, departed=self._departures.finished())

    def status(self, now: float) -> JobStatus:
        return self._status.status(now, self.state)

    def take_announcements(self, stored: Snapshot) -> list[Announcement]:
        announcements = self._recorder.announcements[: stored.announcements]
        del self._recorder.announcements[: stored.announcements]
        return announcements

    @contextmanager
    def _handling(
        self, now: float, worker: Worker | None = None, *, is_timer: bool = False
    ) -> Iterator[None]:
        self._advance_clock(now)
        try:
            yield
            self.job.advance()
        except JobFailedError as failure:
            self.job.fail(failure.reason, failure.message)
            if worker is not None and worker.connection is StreamState.CATCHING_UP:
                worker.connection = StreamState.READY
        self.wanted.retire_others(worker, check_all=is_timer)
        self._hand_out(worker, is_timer or (self._tracker.freed_tasks and self._pool.is_small))

    def _advance_clock(self, now: float) -> None:
        elapsed, self._recorder.now = max(0.0, now - self._recorder.now), now
        # Workers are turned away until the epoch is stored, so that time is not their silence.
        if self.accepts_workers:
            self._tracker.clock += min(elapsed, LONGEST_GAP)
        if not self._suspended:
            self._stage_clock.count(self.job.progress, elapsed)

    @property
    def _may_hand_out(self) -> bool:
        return self.state is MasterState.SCHEDULING and not (
            self.must_store or self.job.progress.ended or self.wanted.others_remain
        )

    @property
    def _suspended(self) -> bool:
        return self.state is MasterState.SUSPENDED

    def _move_to(self, state: MasterState) -> None:
        check_transition(MASTER_TRANSITIONS, self.state, state)
        self.state = state

    def _hand_out(self, worker: Worker | None, to_all: bool) -> None:
        tracker = self._tracker
        if self.state is MasterState.RECOVERING and self._liveness.observation is not UNOBSERVED:
            waited = tracker.clock > RECONNECT_ALLOWANCE + self._liveness.timeout
            if self.epoch == 1 or waited or self._liveness.all_have_caught_up():
                self._move_to(MasterState.SCHEDULING)
        if self.state is MasterState.SCHEDULING:
            self._rate_limits.grant(tracker.clock)
        if not self._may_hand_out:
            return
        if tracker.stage is not None:
            workers = self._pool.ready() if to_all else [worker] if worker else []
            self._scheduler.fill(tracker.stage, workers)
        elif not tracker.any_running and (work := self._control_task()):
            self._scheduler.start_control_task(work)
        if to_all or self._pool.is_small:
            self._helpers.update()
        tracker.freed_tasks = False

    def _job_update(self) -> JobUpdate:
        """It changes only with a decision."""
        progress, stage = self.job.progress, self.job.stage
        plans, maps = (progress.job_plan, progress.stage_plan), stage.maps.total if stage else 0
        return JobUpdate(self.epoch, self._spec_json, progress.stage, *plans, maps)

    def _may_help(self, worker: Worker) -> bool:
        """The commit's helpers write parts. Others need not reach the output."""
        return self._placement.may_run(worker, writes=self.job.progress.state is JobState.SEALING)

    def _control_task(self) -> Work | None:
        if self.job.progress.state is not JobState.PLANNING_JOB:
            return self.job.control_task()
        topology = self._liveness.observation.topology
        if topology is None or self.job.output_owner or not self._liveness.may_plan():
            return None
        for what, (absent, _) in self._liveness.missing_nodes().items():
            self.job.warn("NodesDown", f"{what} is planned without {', '.join(absent)}")
        nodes, progress = sorted(self._pool.by_node), self.job.progress
        return PlanJob(
            topology, nodes, self.job.ended_owner, progress.stage, progress.finished_rounds
        )

    def _memory(self) -> MemoryBounds:
        return self.wanted.memory

    def _check(self, success: Success) -> None:
        if memory := self._liveness.observation.memory.get(self.wanted.kind):
            self.job.progress.measures.requested_memory = memory.request
        self.job.check(success)

    def _note_progress(self, worker: Worker, report: Report) -> None:
        worker.heard = self._tracker.clock
        for running in report.running:
            self._tracker.note_running(worker, running)
            if running.stateful_field:
                self._note_undivided(running)

    def _note_undivided(self, running: Running) -> None:
        field = running.stateful_field
        if field not in self._stateful_fields and self._helpers.would_help(running):
            self._stateful_fields.add(field)
            self.job.warn(
                "TaskNotDivided",
                f"a slow task cannot be divided among the idle slots, because {field} is false. "
                "Code that carries nothing from one record to the next may set it to true",
            )

    def _note_owner(self, result: Failure) -> None:
        if result.cause is Cause.OUTPUT_OWNED and result.owner:
            planning = self.job.progress.state is JobState.PLANNING_JOB
            if not planning or result.owner.uid == self.job.ended_owner:
                raise JobFailedError("OutputOwned", result.message)
            self.job.output_owner = result.owner, result.message

    def _follow_spec(self, now: float) -> None:
        job = self.job
        if job.progress.cleaning_up or job.progress.ended:
            return
        if (job.spec.suspend and not job.is_committing) != self._suspended:
            self._move_to(MasterState.RECOVERING if self._suspended else MasterState.SUSPENDED)
            if not self._suspended:
                self._status.begin_again()
            job.decisions += 1
        if self._suspended:
            self._departures.suspend()
            return
        if self._liveness.all_are_queued and not job.progress.job_plan:
            self._status.started = None  # As for a batch Job, time in a queue is not active time.
            return
        if self._status.started is None:
            self._status.started = now
        deadline = job.spec.active_deadline_seconds
        if (
            deadline is not None
            and now - self._status.started >= deadline
            and not job.is_committing
        ):
            message = f"the job ran for longer than activeDeadlineSeconds ({deadline})"
            raise JobFailedError("DeadlineExceeded", message)
