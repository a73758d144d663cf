"""How much of an interrupted run is kept. Fingerprints decide, as they do for a retry."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import msgspec

from mapreduce.errors import JobError
from mapreduce.output import ownership
from mapreduce.protocol.plan import JobPlan, pack, unpack
from mapreduce.protocol.settings import WorkerSettings
from mapreduce.protocol.work import Plan, PlanJob
from mapreduce.worker.replan import ReplanReply, ReplanRequest
from mapreduce_operator.api.packed_text import UnknownVersionError
from mapreduce_operator.api.resource import ManifestError, MapReduceJob
from mapreduce_operator.local.local_platform import identity_of
from mapreduce_operator.local.request import NODE, LocalRequest, RunListener
from mapreduce_operator.local.run_folder import RunFolder, write_whole
from mapreduce_operator.local.run_output import output_of
from mapreduce_operator.master.checkpoint import Checkpoint
from mapreduce_operator.master.job_sequencer import named_plan
from mapreduce_operator.master.job_state import JobState


class StartAfreshError(Exception):
    """Says why nothing of the interrupted run can be kept."""


def resumed(
    request: LocalRequest, earlier: MapReduceJob, folder: RunFolder, listener: RunListener
) -> MapReduceJob:
    """`earlier`, with the status from which the job of `request` goes on."""
    if request.fresh or request.sequential:
        raise StartAfreshError("as asked" if request.fresh else "--sequential does not resume")
    if request.job.spec.step_names() != earlier.spec.step_names():
        raise StartAfreshError("the list of steps changed")
    try:
        return _resumed(request, earlier.model_copy(deep=True), folder, listener)
    except (UnknownVersionError, JobError, OSError, msgspec.DecodeError) as error:
        raise StartAfreshError(str(error)) from None


def _resumed(
    request: LocalRequest, job: MapReduceJob, folder: RunFolder, listener: RunListener
) -> MapReduceJob:
    assert job.status is not None
    checkpoint = Checkpoint.unpack(job.status.checkpoint)
    progress = checkpoint.progress
    if progress.failure_reason:
        raise StartAfreshError("the last run failed")
    if not progress.job_plan:
        return job
    with output_of(request, job.metadata.uid) as output:
        if output.commit_right() is None and not output.is_committed():
            raise StartAfreshError("the unfinished output is gone")

        answer = _replan(request, job, checkpoint, folder)
        if isinstance(answer, str):
            if progress.state is JobState.SEALING:  # A new run undoes the commit before it fails.
                raise StartAfreshError(answer.partition("\n")[0])
            raise ManifestError(f"{answer}\nThe interrupted run is kept: mend this, and run again.")
        begun = max(progress.step + 1, len(progress.finished_rounds))
        change = next(filter(None, answer.changes[:begun]), None)
        if change is None:
            # Steps that have yet to start take the new code and the new input.
            progress.job_plan, data = named_plan(Plan(pack(answer.plan)))
            write_whole(folder.plans / progress.job_plan, data)
        elif (progress.step, progress.round) == (0, 0) or output.is_committed():
            raise StartAfreshError(change)
        else:
            listener.note(f"dropping the unfinished tasks of the last run: {change}")
            # From here on it is a retry, whose planning finds the finished steps that still hold.
            progress.move_to(JobState.ABANDONING)
            progress.job_plan = progress.stage_plan = ""
            ownership.give_up(output, job.spec.retry, keep_sealed=True)
            progress.move_to(JobState.FAILED)
            checkpoint = Checkpoint(progress)
            job.spec.retry += 1
    job.status.checkpoint = checkpoint.pack()
    return job


def _replan(
    request: LocalRequest, earlier: MapReduceJob, checkpoint: Checkpoint, folder: RunFolder
) -> ReplanReply | str:
    """The text is why the job cannot be planned."""
    stored = (folder.plans / checkpoint.progress.job_plan).read_bytes()
    # A worker's folder already holds the job's files and requirements.
    scratch = folder.scratch / next(iter(checkpoint.workers), "replan")
    question = ReplanRequest(
        WorkerSettings(identity_of(earlier, folder), "", "", str(scratch), request.mounts),
        PlanJob(request.topology, [NODE]),
        request.job.spec.model_dump_json(exclude_none=True),
        earlier.spec.model_dump_json(exclude_none=True),
        unpack(msgspec.msgpack.decode(stored, type=Plan).body, JobPlan),
    )
    with tempfile.TemporaryDirectory(prefix="mapreduce-replan-") as temporary:
        asked, answered = Path(temporary, "question"), Path(temporary, "answer")
        asked.write_bytes(msgspec.msgpack.encode(question))
        process = subprocess.run(
            [sys.executable, "-P", "-m", "mapreduce.worker.replan", asked, answered],
            env=os.environ | request.environment | {"PYTHONHASHSEED": "0"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            check=False,
        )
        if not answered.exists():
            return f"importing the job's code ended its process, with status {process.returncode}"
        answer: ReplanReply | str = msgspec.msgpack.decode(
            answered.read_bytes(), type=ReplanReply | str
        )
        return answer
