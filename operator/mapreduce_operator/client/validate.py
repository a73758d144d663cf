"""Checks a job's code as planning would, without a cluster, a store or a package index."""

import importlib.util
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from unittest import mock

from mapreduce.errors import JobError
from mapreduce.formats.write.output_formats import choose_format
from mapreduce.planning.code_checks import fix_code, resolve_steps
from mapreduce.planning.listing import Listing
from mapreduce.planning.repeat_counter import unmentioned_counter
from mapreduce.protocol.plan import InputFile
from mapreduce.protocol.settings import WorkerSettings
from mapreduce.protocol.work import JobIdentity, PlanJob, Topology
from mapreduce.storage import Storage
from mapreduce.task_context import TaskContext
from mapreduce_operator.api.manifest import Manifest
from mapreduce_operator.api.resource import ManifestError
from mapreduce_operator.client.debugging import tasks_in_this_process
from mapreduce_operator.client.run_locally import RunSettings, local_request
from mapreduce_operator.client.terminal import say
from mapreduce_operator.local.request import NODE, LocalRequest


@contextmanager
def planning_here(
    manifest: Manifest, settings: RunSettings
) -> Iterator[tuple[LocalRequest, TaskContext]]:
    """A task in this process, with a scratch folder that lasts as long as the block."""
    with (
        local_request(manifest, settings) as request,
        tempfile.TemporaryDirectory(prefix="mapreduce-plan-") as scratch,
        mock.patch.dict(os.environ, request.environment),
        tasks_in_this_process(),
    ):
        job = JobIdentity("", request.job.metadata.name, scratch)
        worker = WorkerSettings(job, "", "", scratch, request.mounts)
        spec = request.job.spec.model_copy(deep=True)
        yield request, TaskContext.alone(worker, NODE, spec, "attempt")


def validate_job(manifest: Manifest, settings: RunSettings) -> str | None:
    """Raises `ManifestError`, or returns why the code could not be checked in full."""
    spec = manifest.job.spec
    with planning_here(manifest, settings) as (request, context):
        try:
            choose_format(spec.output, str(spec.locate(spec.output.path)))
            return _check_code(request, context)
        except JobError as error:
            raise ManifestError(str(error)) from None


def _check_code(request: LocalRequest, context: TaskContext) -> str | None:
    spec, code = context.spec, request.job.spec.code
    if code is None or spec.code is None:
        return None
    if code.config_map and not request.mounts.code:
        return f"the ConfigMap {code.config_map.name} is not in the manifest"
    if code.module and not importlib.util.find_spec(code.module.partition(".")[0]):
        return f"the module {code.module} is not installed here"
    spec.code.requirements = None
    files = _local_side_files(context)
    try:
        fixed = fix_code(context)
        resolve_steps(context, fixed, files)
    except JobError as error:
        cause = str(error).partition("\n")[0]
        if cause.startswith("ModuleNotFoundError") and (code.requirements or spec.workers.image):
            return f"it needs packages that are not installed here ({cause})"
        if len(files) < len(spec.files or {}) and "No such file" in cause:
            return f"it needs files that are not here ({cause})"
        raise
    for index in range(len(spec.steps or [])):
        if name := unmentioned_counter(context, fixed, files, index):
            say(f"warning: steps[{index}].repeat.while is {name}, which the code never mentions")
    return None


def _local_side_files(context: TaskContext) -> dict[str, list[InputFile]]:
    spec, storage = context.spec, Storage(context.settings.mounts, NODE)
    listing = Listing(PlanJob(Topology(), []), context, storage)
    locations = {name: spec.locate(path) for name, path in (spec.files or {}).items()}
    return {
        name: found
        for name, location in locations.items()
        if location.scheme in ("", "pvc", "node")
        and (found := listing.side_files(f"files.{name}", str(location)))
    }
