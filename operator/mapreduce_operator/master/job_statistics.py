"""A job's `status.statistics`. What passes between steps is neither its input nor its output."""

from msgspec.structs import asdict

from mapreduce.protocol.work import Counts
from mapreduce_operator.api.status import Statistics, StepStatus
from mapreduce_operator.master.job_sequencer import JobSequencer
from mapreduce_operator.master.job_state import JobState


def job_statistics(job: JobSequencer, counts: Counts, last: StepStatus) -> Statistics:
    """`counts` are over every stage."""
    statistics = Statistics(**asdict(counts))
    statistics.input_records -= counts.passed_records
    statistics.local_bytes -= counts.passed_local_bytes
    statistics.remote_bytes -= counts.passed_remote_bytes
    statistics.input_bytes -= counts.passed_local_bytes + counts.passed_remote_bytes
    final = last.rounds[-1] if last.rounds else last
    written = final.statistics if _writes_output(job) else Statistics()
    statistics.output_records = written.output_records
    statistics.output_bytes = written.output_bytes
    return statistics


def _writes_output(job: JobSequencer) -> bool:
    progress, repeat = job.progress, job.progress.repeat_of(job.spec)
    if progress.state is JobState.SUCCEEDED or job.is_committing:
        return True
    # Only at its end is a round of `repeat.while` known to be the last.
    is_known = progress.state is JobState.RUNNING and not (repeat and repeat.while_)
    return is_known and progress.is_last_stage(job.spec, {})
