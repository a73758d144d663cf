"""`--cache` and `cache=`."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from mapreduce_operator.api.manifest import Manifest
from mapreduce_operator.api.resource import MapReduceJob

AnyCache = str | os.PathLike[str] | Mapping[str, Any]
"""A path, or the fields of a manifest's `cache`."""


def cache_fields(cache: AnyCache) -> dict[str, Any]:
    fields = dict(cache) if isinstance(cache, Mapping) else {"path": cache}
    return {"keepFor" if name == "keep_for" else name: value for name, value in fields.items()}


def with_cache(manifest: Manifest, cache: AnyCache | None, *, is_local: bool) -> Manifest:
    """The manifest's own fields stay unless they are given. A path starts where the caller is."""
    if cache is None:
        return manifest
    body, given = manifest.job.to_manifest(), cache_fields(cache)
    path = given.get("path")
    if is_local and path and isinstance(path, str | os.PathLike) and "://" not in os.fspath(path):
        folder = str(Path.cwd()).replace("$", "$$")
        given["path"] = os.path.join(folder, os.path.expanduser(path))
    body["spec"]["cache"] = body["spec"].get("cache", {}) | given
    return replace(manifest, job=MapReduceJob.from_manifest(body))
