"""A pipeline's pickle, as the job's `job.py` loads it."""

import base64
import functools
import io
import linecache
import pickle
import sys
import zlib
from typing import Any

from mapreduce.errors import JobError
from mapreduce.pipeline import records
from mapreduce.pipeline.fusing import fuse
from mapreduce.pipeline.reach import reach_of


def load(module: dict[str, Any], python: str, program: str) -> None:
    """Defines the job's functions in `module`. A pickle of code suits one version of Python."""
    if python != (here := "{}.{}".format(*sys.version_info)):
        raise JobError(
            f"the pipeline was written in Python {python}, and the workers have Python {here}. "
            f"Build an image with `docker build --build-arg PYTHON={python} --tag IMAGE .` in a "
            "clone of mapreduce-operator, and name it in workers.image"
        )
    unpickler = pickle.Unpickler(io.BytesIO(zlib.decompress(base64.b64decode(program))))
    chains, (classes, texts) = unpickler.load(), unpickler.load()
    records.classes.update(classes)
    records.class_names.update({kind: name for name, kind in classes.items()})
    # Only the functions' own lines travel, for tracebacks.
    for file, lines in texts.items():
        text = [lines.get(number + 1, "\n") for number in range(max(lines))]
        linecache.cache.setdefault(file, (0, None, text, file))
    module["__source_files__"] = list(texts)
    for name, operations in chains.items():
        is_whole = operations[0].kind == "whole"
        module[name] = operations[0].argument if is_whole else fuse(operations)
        module[name].__reach__ = functools.partial(reach_of, operations)
