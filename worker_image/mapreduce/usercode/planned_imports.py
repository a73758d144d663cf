"""Keeps a slot from mixing in code that changed after the job was planned.

The plan holds the job's own sources. Other modules are read from the worker's disk whenever a slot
first imports them, which may be hours later.
"""

import sys
from pathlib import Path

from mapreduce.errors import JobError
from mapreduce.protocol.plan import JobPlan
from mapreduce.usercode.fingerprint import digest


class PlannedImports:
    """Checks each module once: what a slot has imported stays as it is, whatever the disk holds."""

    def __init__(self, plan: JobPlan) -> None:
        self._modules, self._libraries = dict(plan.imports), dict(plan.libraries)

    def check(self) -> None:
        for name in self._modules.keys() & sys.modules.keys():
            file = Path(getattr(sys.modules[name], "__file__", None) or "")
            if file.is_file() and digest(file.read_bytes()) != self._modules[name]:
                raise _changed(f"the module `{name}`")
            del self._modules[name]
        for name, version in self._libraries.items():
            from importlib.metadata import distributions

            if [each.version for each in distributions(name=name)][:1] != [version]:
                raise _changed(f"the library {name}")
        self._libraries = {}


def _changed(part: str) -> JobError:
    return JobError(
        f"{part} changed after the job was planned: retry the job, which keeps the finished steps "
        "that the change does not touch"
    )
