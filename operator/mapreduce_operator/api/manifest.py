"""Reads a manifest file: one MapReduceJob, and perhaps the ConfigMap that holds its code."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from mapreduce_operator.api.resource import ManifestError, MapReduceJob


@dataclass(frozen=True)
class Manifest:
    job: MapReduceJob
    base: Path
    """The folder that relative paths start from."""
    others: list[dict[str, Any]]
    """The file's other resources."""

    def code_config_map(self) -> dict[str, Any] | None:
        code = self.job.spec.code
        name = code.config_map.name if code and code.config_map else ""
        for other in self.others:
            if other.get("kind") == "ConfigMap" and other.get("metadata", {}).get("name") == name:
                return other
        return None


def read_manifest(path: Path, params: Mapping[str, str]) -> Manifest:
    try:
        with path.open("rb") as file:
            documents = [document for document in yaml.safe_load_all(file) if document]
    except OSError as error:
        raise ManifestError(f"cannot read {path}: {error.strerror}") from None
    except yaml.YAMLError as error:
        raise ManifestError(f"{path} is not valid YAML: {error}") from None
    resources = [document for document in documents if isinstance(document, dict)]
    jobs = [resource for resource in resources if resource.get("kind") == "MapReduceJob"]
    if len(jobs) != 1:
        raise ManifestError(f"kind: {path} must hold one MapReduceJob, and holds {len(jobs)}")
    others = [resource for resource in resources if resource is not jobs[0]]
    return Manifest(job_with_params(jobs[0], params), path.absolute().parent, others)


def job_with_params(manifest: Mapping[str, Any], params: Mapping[str, str]) -> MapReduceJob:
    spec = manifest.get("spec")
    if params and isinstance(spec, dict) and isinstance(spec.get("params") or {}, dict):
        manifest = {**manifest, "spec": spec | {"params": {**(spec.get("params") or {}), **params}}}
    return MapReduceJob.from_manifest({k: v for k, v in manifest.items() if k != "status"})
