"""Times the current stage."""

from mapreduce_operator.master.attempts import AttemptTracker
from mapreduce_operator.master.job_progress import JobProgress
from mapreduce_operator.master.job_state import JobState

_TIMED = (JobState.PLANNING_STAGE, JobState.RUNNING, JobState.PLANNING_RANGES, JobState.SEALING)


class StageClock:
    def __init__(self, tracker: AttemptTracker) -> None:
        self._tracker = tracker
        self._idle = 0.0

    def count(self, progress: JobProgress, elapsed: float) -> None:
        """Add the time since the last message, before this one's results change anything."""
        tracker, measures, stage = self._tracker, progress.measures, self._tracker.stage
        if progress.state not in _TIMED:
            return
        if stage is not None and stage.maps.done and measures.maps_done_at is None:
            measures.maps_done_at = measures.seconds
        self._idle += elapsed
        # A job that waits must not rewrite its status every second.
        if tracker.any_running:
            measures.seconds += self._idle
            measures.busy_seconds += elapsed if stage else 0
            tracker.recorder.record_stage(progress.stage, progress.step, progress.round, self._idle)
            self._idle = 0.0
