"""Reads a manifest file: one job or schedule, and perhaps the ConfigMap that holds its code."""

import base64
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError

from mapreduce_operator.api.resource import ManifestError, MapReduceJob, Metadata, describe
from mapreduce_operator.api.yaml_documents import field_of, read_documents

if TYPE_CHECKING:
    from mapreduce_operator.api.schedule import ScheduledMapReduceJob

SCHEDULE_KIND = "ScheduledMapReduceJob"
CONFIG_MAP_KEY = re.compile(r"(?!\.\.|\.$)[-._a-zA-Z0-9]{1,253}")


@dataclass(frozen=True)
class Manifest:
    job: MapReduceJob
    base: Path
    """The folder that relative paths start from."""
    others: list[dict[str, Any]]
    """The file's other resources."""
    schedule: "ScheduledMapReduceJob | None" = None
    """If the file holds one, `job` is what it would make now."""
    added_params: tuple[str, ...] = ()
    """Those that the caller gave and the manifest does not list."""

    def config_map_files(self) -> dict[str, bytes] | None:
        """The keys of `code.configMap`, if that ConfigMap is in the same file."""
        code = self.job.spec.code
        if code is None or code.config_map is None:
            return None
        for other in self.others:
            if other["kind"] == "ConfigMap" and other["metadata"]["name"] == code.config_map.name:
                return _keys_of(other, "data") | _keys_of(other, "binaryData")
        return None


def read_manifest(path: Path, params: Mapping[str, str]) -> Manifest:
    main, others = _read_resources(path)
    base = folder_of(path)
    if main["kind"] == SCHEDULE_KIND:
        return _scheduled(main, params, base, others)
    return manifest_with_params(main, params, base, others)


def manifest_with_params(
    resource: Mapping[str, Any], params: Mapping[str, str], base: Path, others: list[dict[str, Any]]
) -> Manifest:
    job = job_with_params(resource, params)
    listed = field_of(dict(resource), "spec.params") or {}
    return Manifest(job, base, others, added_params=tuple(n for n in params if n not in listed))


def folder_of(manifest: Path) -> Path:
    """The same however the path is spelled, since it tells one run from another."""
    return manifest.absolute().parent.resolve()


def read_metadata(path: Path) -> Metadata:
    """Which job a manifest names. Its spec may lack parameters that were given as flags."""
    main, _ = _read_resources(path)
    try:
        return Metadata.model_validate(main.get("metadata") or {})
    except ValidationError as error:
        raise ManifestError(f"metadata.{describe(error)}") from None


def _read_resources(path: Path) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    if path.suffix == ".py":
        raise ManifestError(f"{path} is code: name it in a manifest (mapreduce init writes one)")
    documents = read_documents(path)
    jobs = [each for each in documents if field_of(each, "kind") in ("MapReduceJob", SCHEDULE_KIND)]
    if len(jobs) != 1:
        kinds = ", ".join(repr(field_of(each, "kind") or "no kind") for each in documents[:10])
        raise ManifestError(
            f"kind: {path} must hold one MapReduceJob, and has {kinds or 'nothing'}"
        )
    others = [each for each in documents if each is not jobs[0]]
    for other in others:
        naming = (field_of(other, name) for name in ("apiVersion", "kind", "metadata.name"))
        if not all(isinstance(text, str) for text in naming):
            raise ManifestError(f"each document in {path} needs apiVersion, kind and metadata.name")
    return jobs[0], others


def _scheduled(
    resource: dict[str, Any], params: Mapping[str, str], base: Path, others: list[dict[str, Any]]
) -> Manifest:
    from mapreduce_operator.api.schedule import ScheduledMapReduceJob

    try:
        schedule = ScheduledMapReduceJob.model_validate(resource, by_name=False)
    except ValidationError as error:
        raise ManifestError(describe(error)) from None
    template = schedule.spec.job_template.spec
    if not isinstance(template.get("params", {}), dict):
        raise ManifestError("spec.jobTemplate.spec.params: must be a mapping")
    due = {"metadata": resource["metadata"], "spec": schedule.spec.job_spec(datetime.now(UTC))}
    try:
        manifest = manifest_with_params(due, params, base, others)
    except ManifestError as error:
        raise ManifestError(re.sub("(?m)^spec", "spec.jobTemplate.spec", str(error))) from None
    return replace(manifest, schedule=schedule)


def job_with_params(manifest: Mapping[str, Any], params: Mapping[str, str]) -> MapReduceJob:
    spec = manifest.get("spec")
    if params and isinstance(spec, dict) and isinstance(spec.get("params") or {}, dict):
        manifest = {**manifest, "spec": spec | {"params": {**(spec.get("params") or {}), **params}}}
    return MapReduceJob.from_manifest({k: v for k, v in manifest.items() if k != "status"})


def _keys_of(config_map: dict[str, Any], section: str) -> dict[str, bytes]:
    owner, texts = f"ConfigMap {config_map['metadata']['name']}", config_map.get(section) or {}
    if not isinstance(texts, dict):
        raise ManifestError(f"{owner}: {section} must be a mapping")
    files = {}
    for key, text in texts.items():
        if not isinstance(key, str) or not CONFIG_MAP_KEY.fullmatch(key):
            raise ManifestError(f"{owner}: the key {key!r} must be a plain file name")
        if not isinstance(text, str):
            raise ManifestError(f"{owner}: {section}.{key} must be a string")
        try:
            files[key] = text.encode() if section == "data" else base64.b64decode(text)
        except ValueError as error:
            raise ManifestError(f"{owner}: {section}.{key}: {error}") from None
    return files
