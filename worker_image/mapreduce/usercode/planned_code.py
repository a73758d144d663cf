"""Keeps a slot from mixing in code that changed after the job was planned.

The plan holds the job's own sources. Other code is read from the worker's disk whenever a slot
first needs it, which may be hours later.
"""

import sys
from pathlib import Path

from mapreduce.errors import JobError
from mapreduce.protocol.plan import JobPlan
from mapreduce.usercode.digest import digest
from mapreduce.usercode.modules import Module

_passed: set[tuple[str, object]] = set()
"""What this process has imported stays as it is, whatever becomes of the files."""


def require_planned_code(plan: JobPlan) -> None:
    for name, planned in plan.imports.items() - _passed:
        file = Path(getattr(sys.modules.get(name), "__file__", None) or "")
        if file.is_file():
            module = Module(name, file.read_bytes())
            # Parsing is slow, and is needed only after an edit.
            if digest(module.content) != planned[0] and digest(module.syntax) != planned[1]:
                raise _changed(f"the module `{name}`")
            _passed.add((name, planned))
    for name, version in plan.libraries.items() - _passed:
        from importlib.metadata import distributions

        if next((each.version for each in distributions(name=name)), None) != version:
            raise _changed(f"the library {name}")
        _passed.add((name, version))
    for path, content in plan.scripts.items():
        if Path(path).is_file() and digest(Path(path).read_bytes()) != content:
            raise _changed(f"the program `{path}`")


def _changed(aspect: str) -> JobError:
    return JobError(
        f"{aspect} changed after the job was planned: retry the job, which keeps the finished "
        "steps that the change does not touch"
    )
