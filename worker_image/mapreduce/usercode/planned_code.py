"""Keeps a slot from mixing in code that changed after the job was planned.

The plan holds the job's own sources. Other code is read from the worker's disk whenever a slot
first needs it, which may be hours later.
"""

import sys
from pathlib import Path

from mapreduce.errors import JobError
from mapreduce.protocol.plan import JobPlan
from mapreduce.usercode.fingerprint import digest

_passed: set[tuple[str, str]] = set()
"""What this process has imported stays as it is, whatever becomes of the files."""


def require_planned_code(plan: JobPlan) -> None:
    for name, planned in plan.imports.items() - _passed:
        if file := getattr(sys.modules.get(name), "__file__", None):
            _require_same(f"the module `{name}`", Path(file), planned)
            _passed.add((name, planned))
    for name, version in plan.libraries.items() - _passed:
        from importlib.metadata import distributions

        if next((each.version for each in distributions(name=name)), None) != version:
            raise _changed(f"the library {name}")
        _passed.add((name, version))
    for path, planned in plan.scripts.items():
        _require_same(f"the program `{path}`", Path(path), planned)


def _require_same(part: str, file: Path, planned: str) -> None:
    if file.is_file() and digest(file.read_bytes()) != planned:
        raise _changed(part)


def _changed(part: str) -> JobError:
    return JobError(
        f"{part} changed after the job was planned: retry the job, which keeps the finished steps "
        "that the change does not touch"
    )
