"""Whether an interrupted run may go on, or what has changed that it must start afresh."""

import os
from collections.abc import Iterator
from importlib.machinery import PathFinder
from pathlib import Path

import msgspec

from mapreduce.errors import JobError
from mapreduce.protocol.plan import JobPlan, unpack
from mapreduce.protocol.work import Plan
from mapreduce.spec import JobSpec
from mapreduce.storage import Storage
from mapreduce.storage.commit.folder import OutputFolder
from mapreduce.tasks.code import config_map_sources
from mapreduce.tasks.plan_job import changed_input
from mapreduce.tasks.sources import read_sources
from mapreduce_operator.api.packing import UnknownVersionError
from mapreduce_operator.api.resource import MapReduceJob, may_replace_steps
from mapreduce_operator.local.request import NODE, LocalRequest
from mapreduce_operator.local.state import RunFolder
from mapreduce_operator.master.checkpoint import Checkpoint


def reason_to_start_afresh(
    request: LocalRequest, earlier: MapReduceJob, folder: RunFolder
) -> str | None:
    spec = request.job.spec
    if _what_is_computed(spec, "code") != _what_is_computed(earlier.spec, "code"):
        return "the manifest has changed"
    if spec.code != earlier.spec.code:
        return "the code has changed"
    try:
        return _stale_plan(request, earlier, folder)
    except (UnknownVersionError, JobError, OSError, msgspec.DecodeError) as error:
        return str(error)


def may_retry(spec: JobSpec, earlier: MapReduceJob) -> bool:
    failed = earlier.status is not None and earlier.status.phase == "Failed"
    mendable = "code", "faults", "steps"
    same = _what_is_computed(spec, *mendable) == _what_is_computed(earlier.spec, *mendable)
    return failed and same and may_replace_steps(earlier.spec, spec)


def _what_is_computed(spec: JobSpec, *apart_from: str) -> tuple[object, ...]:
    ignored = {"workers", "retry", "suspend", "active_deadline_seconds", *apart_from}
    return spec.model_dump(exclude=ignored), spec.workers.env


def _stale_plan(request: LocalRequest, earlier: MapReduceJob, folder: RunFolder) -> str | None:
    assert earlier.status is not None and earlier.metadata.uid is not None
    spec, course = request.job.spec, Checkpoint.unpack(earlier.status.checkpoint).course
    if course.failure_reason:
        return "the last run failed"
    if not course.job_plan:
        return None
    plan_file = folder.plans / course.job_plan
    stored = msgspec.msgpack.decode(plan_file.read_bytes(), type=Plan)
    plan, storage = unpack(stored.body, JobPlan), Storage(request.mounts, NODE)
    if _code_has_changed(request, plan, plan_file.stat().st_mtime):
        return "the code has changed"
    if path := changed_input(spec, plan, storage):
        return f"the input has changed ({path})"
    store, path = storage.locate(str(spec.locate(spec.output.path)))
    output = OutputFolder(store, path, earlier.metadata.uid, lambda: None)
    if output.claim() is None and not output.is_committed():
        return "the unfinished output is gone"
    return None


def _code_has_changed(request: LocalRequest, plan: JobPlan, planned_at: float) -> bool:
    code = request.job.spec.code
    if code is not None and code.file:
        return read_sources(Path(request.base, code.file)) != plan.code.sources
    if code is not None and code.config_map:
        return config_map_sources(code.config_map.name, request.mounts.code) != plan.code.sources
    if code is not None and code.module:
        files = _editable_sources(code.module.partition(".")[0])
        return any(file.stat().st_mtime > planned_at for file in files)
    return False


def _editable_sources(name: str) -> Iterator[Path]:
    """The package, and what it may import from beside itself or from PYTHONPATH."""
    roots = {Path(entry) for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry}
    if found := PathFinder.find_spec(name):
        for place in map(Path, found.submodule_search_locations or [found.origin or ""]):
            yield from place.rglob("*.py") if place.is_dir() else [place]
            if place.parent.name != "site-packages":
                roots.add(place.parent)
    for root in roots:
        yield from root.glob("*.py")
        for folder in {file.parent for file in root.glob("*/*.py")}:
            yield from folder.rglob("*.py")
