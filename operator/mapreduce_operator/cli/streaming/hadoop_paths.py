"""Hadoop's paths as a manifest's."""

import os
import re
from pathlib import Path

from mapreduce.storage.hdfs.site import user_name
from mapreduce_operator.api.resource import ManifestError

MAX_INPUTS = 32


def manifest_path(path: str, file_system: str, base: Path) -> str:
    """A path with no scheme is on `file_system`, as it is on `fs.defaultFS` in Hadoop."""
    if local := re.match(r"file:(?://)?(?=/)", path):
        path = path[local.end() :]
    elif "://" not in path and file_system and not file_system.startswith("file:"):
        path = path.removeprefix("hdfs:")
        path = path if path.startswith("/") else f"/user/{user_name()}/{path}"
        path = file_system.removesuffix("/") + os.path.normpath(path)
    elif path.startswith("hdfs:/") and "://" not in path:
        path = "hdfs://" + path.removeprefix("hdfs:")
    elif "://" not in path:
        path = os.path.normpath(base / path)
    return re.sub("^s3[an]://", "s3://", path).replace("$", "$$")


def input_paths(text: str) -> list[str]:
    """One `-input`, with its commas and braces spelled out."""
    paths: list[str] = []
    waiting = re.findall(r"(?:\{[^}]*\}|[^,])+", text)
    while waiting:
        path = waiting.pop(0)
        if choice := re.search(r"\{([^{}]*)\}", path):
            start, end = path[: choice.start()], path[choice.end() :]
            waiting[:0] = [start + each + end for each in choice[1].split(",")]
        elif set(path) & set("?["):
            raise ManifestError(f"-input {path}: the only wildcards are * and {{a,b}}")
        else:
            paths.append(re.sub(r"\*+", "*", path))
        if len(paths) + len(waiting) > MAX_INPUTS:
            raise ManifestError(f"-input {text} gives more than {MAX_INPUTS} paths: use *")
    return paths
