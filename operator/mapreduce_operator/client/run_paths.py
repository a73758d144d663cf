"""Where a run on this machine found its files, so that `cat` and `retry` can find them again."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from mapreduce_operator.api.resource import ManifestError, MapReduceJob, Metadata

PATHS_ANNOTATION = "mapreduce.dev/origin"


class RunPaths(msgspec.Struct, frozen=True):
    base: str
    claims: dict[str, str]

    @classmethod
    def of(cls, resource: Mapping[str, Any]) -> "RunPaths":
        text = resource["metadata"].get("annotations", {}).get(PATHS_ANNOTATION)
        return msgspec.json.decode(text, type=cls) if text else cls(str(Path.cwd()), {})

    def annotate(self, job: MapReduceJob) -> MapReduceJob:
        metadata = job.metadata.to_manifest()
        annotations = metadata.setdefault("annotations", {})
        if not isinstance(annotations, dict):
            raise ManifestError("metadata.annotations: must be a mapping")
        annotations[PATHS_ANNOTATION] = msgspec.json.encode(self).decode()
        return job.model_copy(update={"metadata": Metadata.model_validate(metadata)})
