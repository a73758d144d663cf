"""A run that stops during its commit leaves one whole output: the new one, or else the old."""

import os
from unittest import mock

from mapreduce.errors import InfrastructureError, JobError
from mapreduce.output import ownership
from mapreduce.output.output_folder import OutputFolder
from mapreduce.storage import Storage
from mapreduce_operator.api.resource import MapReduceJob
from mapreduce_operator.local.request import NODE, LocalRequest, RunListener


def finish_commit(request: LocalRequest, job: MapReduceJob, listener: RunListener) -> None:
    spec, begun = job.spec, None
    location = spec.locate(spec.output.path)
    try:
        with mock.patch.dict(os.environ, request.environment):
            store, path = Storage(request.mounts, NODE).locate(str(location))
            output = OutputFolder(store, path, job.metadata.uid or "", lambda: None)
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
            listener.note(f"the commit to {location} did not finish: {error}")
