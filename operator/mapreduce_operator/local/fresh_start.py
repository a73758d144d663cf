"""`--fresh` keeps nothing, not even the slices that earlier runs left in the output folder."""

import os
from unittest import mock

from mapreduce.errors import InfrastructureError, JobError
from mapreduce.output.output_folder import OutputFolder
from mapreduce.output.ownership import drop_slices
from mapreduce.storage import Storage
from mapreduce_operator.api.resource import ManifestError
from mapreduce_operator.local.request import NODE, LocalRequest


def forget_slices(request: LocalRequest) -> None:
    spec = request.job.spec
    try:
        with mock.patch.dict(os.environ, request.environment):
            store, path = Storage(request.mounts, NODE).locate(str(spec.locate(spec.output.path)))
            drop_slices(OutputFolder(store, path, "", lambda: None))
    except (JobError, InfrastructureError) as error:
        raise ManifestError(f"output.path: {error}") from None
