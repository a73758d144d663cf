"""What the command does to a run's output folder itself, while no worker is running."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from unittest import mock

from mapreduce.errors import InfrastructureError, JobError
from mapreduce.output import ownership
from mapreduce.output.output_folder import OutputFolder
from mapreduce.storage import Storage
from mapreduce_operator.api.resource import ManifestError, MapReduceJob
from mapreduce_operator.local.request import NODE, LocalRequest, RunListener


@contextmanager
def output_of(request: LocalRequest, uid: str | None) -> Iterator[OutputFolder]:
    spec = request.job.spec
    # The job's own settings say which store it writes to.
    with mock.patch.dict(os.environ, request.environment):
        store, path = Storage(request.mounts, NODE).locate(str(spec.locate(spec.output.path)))
        yield OutputFolder(store, path, uid or "", lambda: None)


def forget_slices(request: LocalRequest) -> None:
    """`--fresh` keeps nothing, not even the slices that earlier runs left in the output folder."""
    try:
        with output_of(request, None) as output:
            ownership.drop_slices(output)
    except (JobError, InfrastructureError) as error:
        raise ManifestError(f"output.path: {error}") from None


def finish_commit(request: LocalRequest, job: MapReduceJob, listener: RunListener) -> None:
    """A run that stops during its commit leaves one whole output: the new one, or else the old."""
    spec, begun = job.spec, None
    try:
        with output_of(request, job.metadata.uid) as output:
            if (begun := output.unfinished_commit()) is None:
                return
            listener.note("ending the commit that has begun, so that the output is whole")
            try:
                # Without a commit right, it was already being undone.
                if output.commit_right():
                    output.committer.commit(*begun)
            finally:
                ownership.give_up(output, spec.retry, keep_sealed=not output.is_committed())
    except (JobError, InfrastructureError, OSError) as error:
        if begun:
            listener.note(f"the commit to {spec.locate(spec.output.path)} did not finish: {error}")
