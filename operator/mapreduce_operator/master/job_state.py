"""A job's states, and every transition between them. Checkpoints store the states' values.

`job_sequencer.py` decides when to take a transition, and `JobProgress.move_to` refuses any other.
"""

from enum import StrEnum

from mapreduce.protocol.work import TaskKind


class JobState(StrEnum):
    PLANNING_JOB = "planning-job"
    PLANNING_STAGE = "planning-stage"
    RUNNING = "running"
    PLANNING_RANGES = "planning-ranges"
    SEALING = "sealing"
    ABANDONING = "abandoning"
    UNDOING_COMMIT = "undoing-commit"
    SUCCEEDED = "succeeded"
    FAILED = "failed"


JOB_TRANSITIONS = {
    (JobState.PLANNING_JOB, JobState.PLANNING_STAGE): "A worker has planned the job",
    (JobState.PLANNING_JOB, JobState.ABANDONING): "The job fails",
    (JobState.PLANNING_STAGE, JobState.RUNNING): "A worker has planned the stage",
    (JobState.PLANNING_STAGE, JobState.ABANDONING): "The job fails",
    (JobState.RUNNING, JobState.SEALING): "The stage's tasks are completed",
    (JobState.RUNNING, JobState.PLANNING_RANGES): "The stage maps first, and has done so",
    (JobState.RUNNING, JobState.ABANDONING): "The job fails",
    (JobState.PLANNING_RANGES, JobState.RUNNING): "A worker has chosen the range boundaries",
    (JobState.PLANNING_RANGES, JobState.ABANDONING): "The job fails",
    (JobState.SEALING, JobState.PLANNING_STAGE): "The stage is sealed, and another follows",
    (JobState.SEALING, JobState.SUCCEEDED): "The last stage is sealed, which is the commit",
    (JobState.SEALING, JobState.ABANDONING): "The job fails before the commit",
    (JobState.SEALING, JobState.UNDOING_COMMIT): "The job fails during the commit",
    (JobState.ABANDONING, JobState.SUCCEEDED): "The clean-up finds the job's `_SUCCESS`",
    (JobState.ABANDONING, JobState.FAILED): "The clean-up ends, fails, times out or is not needed",
    (JobState.UNDOING_COMMIT, JobState.SUCCEEDED): "The clean-up finds the job's `_SUCCESS`",
    (JobState.UNDOING_COMMIT, JobState.FAILED): "The clean-up ends or fails",
    (JobState.FAILED, JobState.PLANNING_JOB): "The user raises `spec.retry`",
}

# In these states the job has one task, which any worker that can write the output may run.
CONTROL_TASKS = {
    JobState.PLANNING_JOB: TaskKind.PLAN_JOB,
    JobState.PLANNING_STAGE: TaskKind.PLAN_STAGE,
    JobState.PLANNING_RANGES: TaskKind.PLAN_RANGES,
    JobState.SEALING: TaskKind.SEAL,
    JobState.ABANDONING: TaskKind.ABANDON,
    JobState.UNDOING_COMMIT: TaskKind.ABANDON,
}
