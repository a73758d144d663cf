"""Puts a job on a cluster, or has a failed one run again."""

import time
from typing import Any

from mapreduce.usercode.main_guard import refuse_to_start_from_an_import
from mapreduce_operator.api.manifest import Manifest
from mapreduce_operator.api.resource import (
    EDITABLE,
    RETRY_EDITABLE,
    STEP_EDITS,
    ManifestError,
    MapReduceJob,
    may_replace_steps,
)
from mapreduce_operator.api.yaml_documents import field_of
from mapreduce_operator.client.cluster.cluster_jobs import ClusterJobs, has_ended, view_of
from mapreduce_operator.client.cluster.connection import ClusterError, Connection
from mapreduce_operator.client.errors import CommandError
from mapreduce_operator.client.job_source import FoundJob
from mapreduce_operator.client.render import RenderedJob, render
from mapreduce_operator.kube.apiserver.objects import CONFIG_MAPS, JOBS, Json, Resource

DELETION_SECONDS = 30


def submit_to_cluster(jobs: ClusterJobs, manifest: Manifest, replace: bool) -> tuple[FoundJob, str]:
    """Also says what was done: `created`, `replaced`, `configured` or `unchanged`."""
    refuse_to_start_from_an_import()
    if manifest.schedule:
        raise ManifestError("kind: to put a schedule on a cluster, pipe render to kubectl apply")
    rendered = render(manifest, jobs.namespace)
    earlier = jobs.find(manifest.job.metadata.name)
    if earlier and not has_ended(earlier) and not replace:
        if not _changed_work(earlier.resource, rendered.job) and _same_code_map(jobs, manifest):
            change = _merge_patch(earlier.spec, rendered.job["spec"])
            return (
                (jobs.change(earlier, change), "configured") if change else (earlier, "unchanged")
            )
        raise CommandError(
            f"{earlier.name} is {earlier.phase.lower()} with another manifest or other code: "
            "add --replace to stop it and start afresh"
        )
    # Nothing is changed for the sake of a job that would be refused.
    _create(jobs, rendered.job, dryRun="All")
    _apply_all(jobs.connection, rendered)
    if earlier:
        _delete_and_wait(jobs, earlier)
    created = _create(jobs, rendered.job)
    assert created is not None
    _give_code_to(jobs.connection, rendered, created)
    return created, "replaced" if earlier else "created"


def retry_on_cluster(jobs: ClusterJobs, job: FoundJob, manifest: Manifest | None) -> FoundJob:
    if job.phase != "Failed" or not has_ended(job):
        raise CommandError(f"only a failed job can be retried, and {job.name} has not failed")
    change: Json = {"retry": job.spec.get("retry", 0) + 1}
    if manifest is None:
        return jobs.change(job, change)
    rendered = render(manifest, job.namespace)
    changed = _changed_work(job.resource, rendered.job)
    old, new = (MapReduceJob.from_manifest(each).spec for each in (job.resource, rendered.job))
    editable = (*RETRY_EDITABLE, "steps") if may_replace_steps(old, new) else RETRY_EDITABLE
    if fixed := [field for field in changed if field not in editable]:
        raise ManifestError(
            f"spec.{fixed[0]}: a retry may change only {', '.join(RETRY_EDITABLE)}, "
            f"and {STEP_EDITS}. Use mapreduce submit for the rest"
        )
    change |= _merge_patch(job.spec, rendered.job["spec"], *changed)
    _apply_all(jobs.connection, rendered)
    _give_code_to(jobs.connection, rendered, job)
    return jobs.change(job, change)


def _changed_work(stored: Json, wanted: Json) -> list[str]:
    """The fields that differ, apart from those that other commands change."""

    def fields(resource: Json) -> Json:
        spec = MapReduceJob.from_manifest(resource).spec.model_dump(by_alias=True)
        workers = spec.pop("workers")
        return spec | {f"workers.{name}": value for name, value in workers.items()}

    old, new = fields(stored), fields(wanted)
    return [name for name in new if new[name] != old[name] and name not in (*EDITABLE, "retry")]


def _replacing(old: Any, new: Any) -> Any:
    """The merge patch that leaves nothing of `old`."""
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return new
    return {key: _replacing(old.get(key), new.get(key)) for key in old | new}


def _merge_patch(stored: Json, wanted: Json, *changed_work: str) -> Json:
    """What a manifest leaves unsaid stays as `suspend` or `scale` has set it."""
    adjusted = [f for f in EDITABLE if field_of(wanted, f) not in (None, field_of(stored, f))]
    change: Json = {}
    for field in (*adjusted, *changed_work):
        parent, _, name = field.rpartition(".")
        within = change.setdefault(parent, {}) if parent else change
        within[name] = _replacing(field_of(stored, field), field_of(wanted, field))
    return change


def _same_code_map(jobs: ClusterJobs, manifest: Manifest) -> bool:
    """Whether the manifest's own ConfigMap, if it has one, holds what the cluster's does."""
    code, wanted = manifest.job.spec.code, manifest.config_map_files()
    if wanted is None or code is None or code.config_map is None:
        return True
    stored = jobs.connection.get(CONFIG_MAPS, jobs.namespace, code.config_map.name)
    others = [stored] if stored else []
    return Manifest(manifest.job, manifest.base, others).config_map_files() == wanted


def _create(jobs: ClusterJobs, body: Json, **query: str) -> FoundJob | None:
    try:
        return view_of(jobs.connection.create(JOBS, body, **query))
    except ClusterError as error:
        if error.code in (400, 422):
            raise ManifestError(str(error)) from None
        # The name is looked at last, so a dry run that gets this far has passed every check.
        if error.code == 409 and query:
            return None
        raise


def _delete_and_wait(jobs: ClusterJobs, job: FoundJob) -> None:
    jobs.delete(job)
    deadline = time.monotonic() + DELETION_SECONDS
    while (found := jobs.find(job.key)) and found.uid == job.uid:
        if time.monotonic() > deadline:
            raise CommandError(f"a finalizer keeps the earlier {job.name} from being deleted")
        time.sleep(0.2)


def _apply_all(connection: Connection, rendered: RenderedJob) -> None:
    """This also takes the code from an earlier job, which would delete it as it goes."""
    for resource in rendered.resources[:-1]:
        _apply(connection, resource)


def _give_code_to(connection: Connection, rendered: RenderedJob, job: FoundJob) -> None:
    if rendered.code:
        owner = {key: job.resource[key] for key in ("apiVersion", "kind")}
        owners = {"ownerReferences": [owner | {"name": job.name, "uid": job.uid}]}
        _apply(connection, rendered.code | {"metadata": rendered.code["metadata"] | owners})


def _apply(connection: Connection, resource: Json) -> None:
    version, kind, metadata = resource["apiVersion"], resource["kind"], resource["metadata"]
    group, _, group_version = version.rpartition("/")
    served = connection.call("GET", Resource(group, "", group_version))["resources"]
    found = next(
        (each for each in served if each["kind"] == kind and "/" not in each["name"]), None
    )
    if found is None:
        raise ManifestError(f"the cluster has no kind {kind} in {version}")
    namespace = metadata["namespace"] if found["namespaced"] else ""
    target = Resource(group, found["name"], group_version)
    try:
        options = {"fieldManager": "mapreduce", "force": "true", "fieldValidation": "Strict"}
        connection.patch(
            target, namespace, metadata["name"], "apply-patch+yaml", resource, **options
        )
    except ClusterError as error:
        if error.code in (400, 422):
            raise ManifestError(str(error)) from None
        raise
