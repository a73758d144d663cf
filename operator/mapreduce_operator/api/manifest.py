"""Reads a manifest file: one MapReduceJob, and perhaps the ConfigMap that holds its code."""

import base64
import re
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from mapreduce_operator.api.resource import ManifestError, MapReduceJob, Metadata, describe

CONFIG_MAP_KEY = re.compile(r"(?!\.\.|\.$)[-._a-zA-Z0-9]{1,253}")


@dataclass(frozen=True)
class Manifest:
    job: MapReduceJob
    base: Path
    """The folder that relative paths start from."""
    others: list[dict[str, Any]]
    """The file's other resources."""

    def config_map_sources(self) -> dict[str, bytes] | None:
        """The keys of `code.configMap`, if that ConfigMap is in the same file."""
        code = self.job.spec.code
        if code is None or code.config_map is None:
            return None
        for other in self.others:
            if other["kind"] == "ConfigMap" and other["metadata"]["name"] == code.config_map.name:
                return _keys_of(other, "data") | _keys_of(other, "binaryData")
        return None


class _Loader(yaml.SafeLoader):
    """Reads as kubectl does: a date is a string, and a key may not be given twice."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen = set()
        for key in (key for key, _ in node.value if isinstance(key, yaml.ScalarNode)):
            if key.value in seen:
                problem = f"{key.value} is given twice"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            seen.add(key.value)
        return super().construct_mapping(node, deep)


_Loader.add_constructor("tag:yaml.org,2002:timestamp", _Loader.construct_yaml_str)


def read_manifest(path: Path, params: Mapping[str, str]) -> Manifest:
    job, others = _read_documents(path)
    return Manifest(job_with_params(job, params), path.absolute().parent, others)


def read_metadata(path: Path) -> Metadata:
    """Which job a manifest names. Its spec may lack parameters that were given as flags."""
    job, _ = _read_documents(path)
    try:
        return Metadata.model_validate(job.get("metadata"))
    except ValidationError as error:
        raise ManifestError(f"metadata.{describe(error)}") from None


def _read_documents(path: Path) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    if path.suffix == ".py":
        raise ManifestError(f"{path} is code: name it in a manifest (mapreduce init writes one)")
    try:
        with path.open("rb") as file:
            documents = [document for document in yaml.load_all(file, _Loader) if document]
    except OSError as error:
        raise ManifestError(f"cannot read {path}: {error.strerror}") from None
    except yaml.YAMLError as error:
        raise ManifestError(f"{path} is not valid YAML: {error}") from None
    jobs = [each for each in documents if _field(each, "kind") == "MapReduceJob"]
    if len(jobs) != 1:
        raise ManifestError(f"kind: {path} must hold one MapReduceJob, and holds {len(jobs)}")
    others = [each for each in documents if each is not jobs[0]]
    for other in others:
        naming = _field(other, "apiVersion"), _field(other, "kind"), _field(other, "metadata.name")
        if not all(isinstance(text, str) for text in naming):
            raise ManifestError(f"each document in {path} needs apiVersion, kind and metadata.name")
    return jobs[0], others


def job_with_params(manifest: Mapping[str, Any], params: Mapping[str, str]) -> MapReduceJob:
    spec = manifest.get("spec")
    if params and isinstance(spec, dict) and isinstance(spec.get("params") or {}, dict):
        manifest = {**manifest, "spec": spec | {"params": {**(spec.get("params") or {}), **params}}}
    return MapReduceJob.from_manifest({k: v for k, v in manifest.items() if k != "status"})


def _field(document: Any, path: str) -> Any:
    for name in path.split("."):
        document = document.get(name) if isinstance(document, dict) else None
    return document


def _keys_of(config_map: dict[str, Any], section: str) -> dict[str, bytes]:
    place, entries = f"ConfigMap {config_map['metadata']['name']}", config_map.get(section) or {}
    if not isinstance(entries, dict):
        raise ManifestError(f"{place}: {section} must be a mapping")
    files = {}
    for key, text in entries.items():
        if not isinstance(key, str) or not CONFIG_MAP_KEY.fullmatch(key):
            raise ManifestError(f"{place}: the key {key!r} must be a plain file name")
        if not isinstance(text, str):
            raise ManifestError(f"{place}: {section}.{key} must be a string")
        try:
            files[key] = text.encode() if section == "data" else base64.b64decode(text)
        except ValueError as error:
            raise ManifestError(f"{place}: {section}.{key}: {error}") from None
    return files
