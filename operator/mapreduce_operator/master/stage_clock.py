"""Times the current stage."""

from mapreduce_operator.master.attempts import AttemptTracker
from mapreduce_operator.master.job_progress import JobProgress
from mapreduce_operator.master.job_state import JobState

_TIMED = (JobState.PLANNING_STAGE, JobState.RUNNING, JobState.SEALING)


class StageClock:
    def __init__(self, tracker: AttemptTracker) -> None:
        self._tracker = tracker
        self._last = tracker.recorder.now
        self._was_timed = self._was_busy = False
        self._idle = 0.0

    def count(self, progress: JobProgress) -> None:
        """Add the time since `look` to what the job was doing then."""
        tracker, measures = self._tracker, progress.measures
        elapsed = max(0.0, tracker.recorder.now - self._last)
        self._last = tracker.recorder.now
        if not self._was_timed:
            return
        self._idle += elapsed
        # A job that waits must not rewrite its status every second.
        if self._was_busy or tracker.control_result or any(tracker.attempts()):
            measures.seconds += self._idle
            measures.busy_seconds += elapsed if self._was_busy else 0
            self._idle = 0.0
            tracker.recorder.record_stage(progress.stage, progress.step, progress.round)

    def look(self, progress: JobProgress, *, is_suspended: bool) -> None:
        stage, measures = self._tracker.stage, progress.measures
        self._was_timed = progress.state in _TIMED and not is_suspended
        self._was_busy = stage is not None and bool(stage.maps.running or stage.reduces.running)
        if stage is not None and stage.maps.done and measures.maps_done_at is None:
            measures.maps_done_at = measures.seconds
