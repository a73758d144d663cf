"""How long a job that has stopped had run, for a later run to add to."""

from mapreduce_operator.api.history import History
from mapreduce_operator.api.status import JobStatus


def seconds_run(status: JobStatus) -> float:
    """Up to its end, or else to the last thing that it is known to have done."""
    if status.start_time is None:
        return status.earlier_seconds
    ended = status.completion_time
    end = ended.timestamp() if ended else last_activity(History.unpack(status.history))
    return round(status.earlier_seconds + max(0.0, end - status.start_time.timestamp()), 3)


def last_activity(history: History) -> float:
    """A Unix time."""
    times = [each.end for each in history.spans] + [each.end for each in history.stages]
    return history.origin + max(times, default=0) / 1000
