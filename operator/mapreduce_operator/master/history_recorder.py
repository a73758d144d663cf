"""What has happened to a job, kept to a fixed size: failures, Events, and the page's history."""

import json
import math
from collections.abc import Iterable
from datetime import UTC, datetime
from itertools import islice

from msgspec.structs import replace

from mapreduce.protocol.work import Counts, TaskKind
from mapreduce_operator.api.history import BytesSoFar, Ending, History, Span, StageSpan
from mapreduce_operator.api.run_time import last_activity
from mapreduce_operator.api.status import JobStatus, RecentFailure
from mapreduce_operator.master.platform_messages import Announcement
from mapreduce_operator.master.workers import Attempt, Worker

MAX_FAILURES = 50
FAILURES_BYTES = 40 * 1024
MAX_SPANS = 1500
MAX_RUNNING_SPANS = 300
MAX_SAMPLES = 240
MAX_STAGES = 2000
MAX_PARTITION_BARS = 500
MAX_ANNOUNCEMENTS = 20


def timestamp(now: float) -> datetime:
    return datetime.fromtimestamp(int(now), UTC)


def shorten(text: str, limit: int) -> str:
    """Fit `text` into `limit` bytes of JSON. Both ends stay: a traceback's point is at its end."""
    size = len(json.dumps(text))
    if size <= limit:
        return text
    keep = len(text) * limit // size // 2 - 8
    return shorten(f"{text[:keep]} […] {text[-keep:]}", limit)


class HistoryRecorder:
    def __init__(self, status: JobStatus, now: float) -> None:
        self.now = now
        """The Unix time of the message being handled."""
        self.failures = list(status.failures)
        self.workers_lost = status.workers.lost
        self.announcements: list[Announcement] = []
        self._history = History.unpack(status.history) if status.history else History(origin=now)
        # Those that are still running will be reported to this master.
        spans = self._history.spans
        self._inherited = {s.attempt: s for s in spans if s.ending is Ending.RUNNING}
        self._history.spans = [s for s in spans if s.ending is not Ending.RUNNING]
        last = self._history.samples[-1] if self._history.samples else BytesSoFar(0, 0, 0, 0)
        self._moved = [last.input_bytes, last.shuffled_bytes, last.output_bytes]
        self._span_stride, self._spans_seen = 1, 0

    @property
    def last_activity(self) -> float:
        return last_activity(self._history)

    def announce(self, reason: str, message: str, *, warning: bool = False) -> None:
        if len(self.announcements) < MAX_ANNOUNCEMENTS or not warning:
            self.announcements.append(Announcement(reason, shorten(message, 1000), warning))

    def record_failure(
        self, worker: Worker, cause: str, message: str, attempts: list[Attempt], log: str = ""
    ) -> None:
        self.failures.append(
            RecentFailure(
                time=timestamp(self.now),
                cause=cause,
                message=shorten(message, 6000),
                worker=worker.name,
                node=worker.node,
                tasks=[attempt.id.task_name for attempt in attempts[:16]],
                attempt=attempts[0].id.number if len(attempts) == 1 else None,
                log=shorten(log, 2000),
            )
        )
        sizes = [len(json.dumps(record.to_manifest())) for record in self.failures]
        while len(sizes) > MAX_FAILURES or sum(sizes) > FAILURES_BYTES:
            del sizes[0], self.failures[0]

    def record_span(self, attempt: Attempt, ending: Ending) -> None:
        if attempt.id.kind not in (TaskKind.MAP, TaskKind.REDUCE):
            return
        history = self._history
        self._forget_inherited(attempt)
        if ending is Ending.WON and not attempt.backup:
            self._spans_seen += 1
            if self._spans_seen % self._span_stride:
                history.spans_dropped += 1
                return
        history.spans.append(self._span(attempt, ending))
        if len(history.spans) > MAX_SPANS:
            notable = [s for s in history.spans if s.backup or s.ending is not Ending.WON]
            ordinary = [s for s in history.spans if not s.backup and s.ending is Ending.WON]
            kept = notable[-MAX_SPANS // 2 :] + ordinary[::2]
            history.spans_dropped += len(history.spans) - len(kept)
            history.spans = kept
            self._span_stride *= 2 if len(ordinary) > len(notable) else 1

    def record_stage(self, stage: int, step: int, round: int, seconds: float) -> None:
        """It has had these last `seconds`."""
        stages, now = self._history.stages, self._since_origin(self.now)
        is_new = not stages or stages[-1].stage != stage
        if not is_new and stages[-1].end == now:
            return
        start = self._since_origin(self.now - seconds) if is_new else stages.pop().start
        stages.append(StageSpan(stage, step, round, start, now))
        if len(stages) > MAX_STAGES:
            shown = {span.attempt.stage for span in self._history.spans}
            stages[:-100] = [each for each in stages[:-100] if each.stage in shown]

    def record_bytes(self, counts: Counts | None) -> None:
        if counts is not None:
            self._moved[0] += counts.input_bytes
            self._moved[1] += counts.shuffled_bytes
            self._moved[2] += counts.output_bytes

    def start_partitions(self, partitions: int) -> None:
        per_bar = math.ceil(partitions / MAX_PARTITION_BARS)
        self._history.partitions_per_bar = per_bar
        self._history.partition_bytes = [0] * math.ceil(partitions / per_bar)

    def record_partition(self, index: int, size: int) -> None:
        sizes, bar = self._history.partition_bytes, index // self._history.partitions_per_bar
        sizes[bar] = max(sizes[bar], size)

    def point_is_due(self) -> bool:
        samples = self._history.samples
        elapsed = self._since_origin(self.now)
        return not samples or elapsed - samples[-1].time >= max(500, 2 * elapsed // MAX_SAMPLES)

    def add_point(self, input_in_progress: int, fetched_in_progress: int) -> None:
        samples = self._history.samples
        last = samples[-1] if samples else BytesSoFar(0, 0, 0, 0)
        samples.append(
            BytesSoFar(
                self._since_origin(self.now),
                max(last.input_bytes, self._moved[0] + input_in_progress),
                max(last.shuffled_bytes, self._moved[1] + fetched_in_progress),
                self._moved[2],
            )
        )
        if len(samples) > MAX_SAMPLES:
            self._history.samples = samples[::2]

    def packed_history(self, running: Iterable[Attempt]) -> str:
        spans = []
        for attempt in islice(running, MAX_RUNNING_SPANS):
            self._forget_inherited(attempt)
            spans.append(self._span(attempt, Ending.RUNNING))
        stopped = [replace(span, ending=Ending.STOPPED) for span in self._inherited.values()]
        return replace(self._history, spans=self._history.spans + stopped + spans).pack()

    def _forget_inherited(self, attempt: Attempt) -> None:
        """A task that starts again after its worker died may get the same attempt number."""
        span = self._inherited.get(attempt.id)
        if span and self._since_origin(attempt.assigned_at) <= span.end:
            del self._inherited[attempt.id]

    def _span(self, attempt: Attempt, ending: Ending) -> Span:
        start, end = self._since_origin(attempt.assigned_at), self._since_origin(self.now)
        return Span(attempt.id, attempt.worker.name, start, end, ending, attempt.backup)

    def _since_origin(self, time: float) -> int:
        return round((time - self._history.origin) * 1000)
