"""Turns a manifest that names a file on this machine into resources that a cluster accepts."""

import base64
import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from mapreduce.errors import JobError
from mapreduce.spec.base import Model
from mapreduce.usercode.source_files import read_source_files
from mapreduce_operator.api.labels import JOB_LABEL, shortened
from mapreduce_operator.api.manifest import CONFIG_MAP_KEY, Manifest
from mapreduce_operator.api.resource import ManifestError
from mapreduce_operator.client.unknown_params import refuse_unknown_params
from mapreduce_operator.kube.apiserver.objects import Json

if TYPE_CHECKING:
    from mapreduce_operator.api.schedule import ScheduleSpec


MAIN_KEY = "job.py"
INLINE_BYTES = 64_000
CONFIG_MAP_BYTES = 1_000_000
_WRITTEN_METADATA = ("name", "namespace", "labels", "annotations", "ownerReferences")


@dataclass(frozen=True)
class RenderedJob:
    job: Json
    code: Json | None
    """A ConfigMap, when the code is more than one small file."""
    others: list[Json]

    @property
    def resources(self) -> list[Json]:
        return [*self.others, *([self.code] if self.code else []), self.job]


def render(manifest: Manifest, namespace: str | None = None) -> RenderedJob:
    job = manifest.job
    manifest.config_map_files()  # Refuses a malformed one.
    refuse_unknown_params(manifest)
    metadata = {k: v for k, v in job.metadata.to_manifest().items() if k in _WRITTEN_METADATA}
    metadata |= {"namespace": namespace} if namespace else {}
    spec = _as_written(job.spec)
    config_map = None
    if job.spec.code and job.spec.code.file:
        keys = _keys(manifest.base / job.spec.code.file)
        text = _text(keys[MAIN_KEY])
        del spec["code"]["file"]
        if text is not None and len(keys) == 1 and len(keys[MAIN_KEY]) <= INLINE_BYTES:
            spec["code"]["inline"] = text
        else:
            config_map = code_config_map(metadata, keys)
            spec["code"]["configMap"] = {"name": config_map["metadata"]["name"]}
    body = {"apiVersion": job.api_version, "kind": job.kind, "metadata": metadata, "spec": spec}
    if manifest.schedule:
        body |= {"kind": manifest.schedule.kind, "spec": _around(spec, manifest.schedule.spec)}
    return RenderedJob(body, config_map, [_beside(metadata, other) for other in manifest.others])


def _as_written(model: Model) -> Json:
    return model.model_dump(mode="json", exclude_none=True, exclude_defaults=True)


def _around(job_spec: Json, schedule: "ScheduleSpec") -> Json:
    """The schedule's spec with this job as its template, less the params that it sets itself."""
    times = {param.name for param in schedule.time_params}
    params = {k: v for k, v in job_spec.pop("params", {}).items() if k not in times}
    spec = _as_written(schedule)
    spec["jobTemplate"]["spec"] = job_spec | ({"params": params} if params else {})
    return spec


def _keys(file: Path) -> dict[str, bytes]:
    try:
        contents = read_source_files(file)
    except JobError as error:
        raise ManifestError(str(error)) from None
    keys = {MAIN_KEY: contents.pop(file.name)}
    for name, content in contents.items():
        if name == MAIN_KEY:
            raise ManifestError(f"code.file: {file.name} runs as {name}: rename the other {name}")
        # A key cannot hold a slash, so a package's files go under their modules' names.
        key = name.replace("/", ".")
        if not CONFIG_MAP_KEY.fullmatch(key):
            raise ManifestError(f"code.file: {name} cannot be a ConfigMap's key: rename it")
        keys[key] = content
    if (size := sum(map(len, keys.values()))) > CONFIG_MAP_BYTES:
        raise ManifestError(
            f"code.file: the code takes {size:,} bytes, and a ConfigMap holds "
            f"{CONFIG_MAP_BYTES:,}: use code.requirements, or code.module with workers.image"
        )
    return keys


def _text(content: bytes) -> str | None:
    try:
        return content.decode()
    except UnicodeDecodeError:
        return None


def code_config_map(job: Json, keys: dict[str, bytes]) -> Json:
    """Named by its content, so that changed code never reaches a job that is running."""
    digest = hashlib.sha256(repr((job["name"], sorted(keys.items()))).encode()).hexdigest()[:10]
    metadata = {
        "name": f"{shortened(job['name'], 200)}-code-{digest}",
        "labels": {JOB_LABEL: shortened(job["name"])},
    }
    body: Json = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "immutable": True}
    for key, content in sorted(keys.items()):
        if (text := _text(content)) is None:
            body.setdefault("binaryData", {})[key] = base64.b64encode(content).decode()
        else:
            body.setdefault("data", {})[key] = text
    return _beside(job, body)


def _beside(job: Json, resource: Json) -> Json:
    """In the job's namespace unless it names one. A kind without namespaces ignores it."""
    if "namespace" not in job or "namespace" in resource["metadata"]:
        return resource
    return resource | {"metadata": resource["metadata"] | {"namespace": job["namespace"]}}
