"""What code reads of `task` that its fingerprint does not have, as a compiled library may.

Each such read is noted as it happens. Work is kept with the values that were read, and holds only
while they are the same.
"""

import mmap
import opcode
import os
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from itertools import compress
from types import FrameType, MappingProxyType, ModuleType
from typing import Any

from mapreduce import task
from mapreduce.protocol.plan import StagePlan
from mapreduce.protocol.work import AttemptId, TaskKind
from mapreduce.spec import JobSpec
from mapreduce.task_context import TaskContext
from mapreduce.usercode import remembered_params
from mapreduce.usercode.digest import digest
from mapreduce.usercode.task_facts import ATTRIBUTES, INPUT_PATH, PREVIOUS, TASK_ID, param_aspect

Digests = dict[str, str]
"""A digest of each, by the name that it would have in a fingerprint."""

_PARAMS, _RUN = "`params`", "the run"
_OUR_METHODS = __name__, Mapping.__module__
_LOAD_ATTR = opcode.opmap["LOAD_ATTR"]


class _ChildReads:
    """A flag for each name, in memory that is shared with the processes that the code forks."""

    def __init__(self, params: Iterable[str]) -> None:
        self._slot = os.getpid()
        self._names = [_PARAMS, *ATTRIBUTES.values(), *map(param_aspect, params)]
        self._flags = mmap.mmap(-1, len(self._names))

    def add(self, name: str) -> None:
        """A param that the job lacks has no flag, and counts as all of them."""
        if os.getpid() != self._slot:
            self._flags[self._names.index(name) if name in self._names else 0] = 1

    def names(self) -> set[str]:
        return set(compress(self._names, self._flags[:]))


_values: Digests = {}
_foreseen: Collection[str] = ()
_by_attempt: set[str] = set()
_by_slot: set[str] = set()
"""Params, since a library may read one once and remember it."""
_by_children = _ChildReads(())
_on_import: set[str] = set()
"""By the job's own modules, where their fingerprints show it."""
_readers: set[tuple[int, int, str]] = set()
"""The instructions that have read each param."""
_importing_from = ""


def _param_values(params: dict[str, str]) -> Digests:
    each = {param_aspect(name): digest(value) for name, value in params.items()}
    return each | {_PARAMS: digest(params)}


def params_in_doubt(spec: JobSpec) -> Digests:
    return remembered_params.in_doubt(_param_values(spec.params or {}))


def values_for(spec: JobSpec, plan: StagePlan, attempt: AttemptId) -> Digests:
    """A file's path is left to the caller, since a helper does not know its task's files."""
    facts = {TASK_ID: digest(attempt.task_name), PREVIOUS: digest(plan.previous_counters)}
    return facts | _param_values(spec.params or {}) | params_in_doubt(spec)


def so_far() -> Digests:
    """Of the attempt that is running, or that ran last."""
    names = _by_attempt | _by_slot | _by_children.names()
    return {name: _values.get(name, "") for name in names if name not in _foreseen}


def this_run() -> Digests:
    """What a skipped record depends on: it may have failed by chance, so a retry asks again."""
    return {_RUN: _values[_RUN]}


def adopt(read: Digests) -> bool:
    """Take over the reads of a call that was made elsewhere, if it would read the same here."""
    if holds := all(_values.get(name, "") == value for name, value in read.items()):
        _by_attempt.update(read)
    return holds


def note_read(fact: str) -> None:
    """For the getter of an attribute. The engine's own code reads these too."""
    if fact not in _foreseen and fact not in _by_attempt:
        frame = sys._getframe(2)
        is_ours = frame.f_globals.get("__name__", "").startswith("mapreduce.")
        # Compiled code has no frame, and shows as a call in that of its caller.
        if not (is_ours and frame.f_code.co_code[frame.f_lasti] == _LOAD_ATTR):
            note_fact(fact)


def note_fact(fact: str) -> None:
    """For the engine's own code, where what it gives depends on the fact."""
    _by_attempt.add(fact)
    _by_children.add(fact)


class _Params(Mapping[str, str]):
    def __init__(self, params: dict[str, str]) -> None:
        self._params, self._values = params, _param_values(params)
        self._aspects = {name: param_aspect(name) for name in params}

    def _read(self, aspect: str) -> dict[str, str]:
        frame = sys._getframe(2)
        while frame.f_back and frame.f_globals.get("__name__") in _OUR_METHODS:
            frame = frame.f_back
        if (reader := (id(frame.f_code), frame.f_lasti, aspect)) not in _readers:
            _readers.add(reader)
            self._note(aspect, frame)
        return self._params

    def _note(self, aspect: str, frame: FrameType) -> None:
        is_named = remembered_params.names_params(frame)
        is_own = _importing_from and frame.f_code.co_filename.startswith(_importing_from)
        if is_named and is_own and aspect != _PARAMS:
            _on_import.add(aspect)
            return
        # Even if this step foresees it, since the slot's next step may not.
        _by_slot.add(aspect)
        _by_children.add(aspect)
        remembered_params.note(aspect, self._values.get(aspect, ""), frame if is_named else None)

    def __getitem__(self, name: str) -> str:
        return self._read(self._aspects.get(name) or param_aspect(name))[name]

    def get(self, name: str, default: Any = None) -> Any:
        return self._read(self._aspects.get(name) or param_aspect(name)).get(name, default)

    def copy(self) -> dict[str, str]:
        return self._read(_PARAMS).copy()

    def __iter__(self) -> Iterator[str]:
        return iter(self.copy())

    def __reversed__(self) -> Iterator[str]:
        return reversed(self.copy())

    def __len__(self) -> int:
        return len(self.copy())

    def __or__(self, other: Any) -> Any:
        return self.copy() | other

    def __ror__(self, other: Any) -> Any:
        return other | self.copy()

    def __repr__(self) -> str:
        return repr(self.copy())


def params_of(context: TaskContext) -> Mapping[str, str]:
    """With no cache, a fingerprint leaves out only params that paths use.

    A sequential run, which has no master's address, may be followed by one that has a cache.
    """
    spec, params = context.spec, context.spec.params or {}
    has_paths = any("$(" in path for _, path in spec.all_paths())
    is_watched = spec.cache or has_paths or not context.settings.master
    return MappingProxyType(_Params(params) if is_watched else params)


@contextmanager
def importing(folder: str, params: Iterable[str]) -> Iterator[None]:
    """`folder` holds the job's own sources, if it has any."""
    global _by_children, _foreseen, _importing_from
    _by_slot.clear()
    _on_import.clear()
    _readers.clear()
    _by_children, _foreseen, _importing_from = _ChildReads(params), (), folder
    try:
        yield
    finally:
        _importing_from = ""
        _readers.clear()


@contextmanager
def watching(context: TaskContext, plan: StagePlan, attempt: AttemptId) -> Iterator[None]:
    global _values, _foreseen
    assert context.job_plan is not None
    _by_attempt.clear()
    _values, foreseen = values_for(context.spec, plan, attempt), {_RUN}
    run = context.settings.job.uid, context.spec.retry, context.spec.faults.max_skipped_records
    _values[_RUN] = digest((run, attempt.kind))
    # A param that only the reducer's constant holds must not count for the mapper.
    sides = (side for s in context.job_plan.fingerprints for side in (s.map, s.reduce, s.output))
    _by_slot.update(_on_import.difference(*sides))
    _by_slot.update(aspect for aspect, _ in remembered_params.remembered())
    for step in context.job_plan.fingerprints[plan.step : plan.step + 1]:
        foreseen.update(step.map, step.reduce if attempt.kind is TaskKind.REDUCE else ())
    # Other work is reused only by its own task, and a stored file is known by its path.
    if not (context.spec.cache or attempt.kind is TaskKind.PLAN_STAGE):
        foreseen.update(ATTRIBUTES.values())
    if not any(source["path"].startswith("step://") for source in plan.inputs):
        foreseen.add(INPUT_PATH)
    _foreseen, usual = foreseen - params_in_doubt(context.spec).keys(), task.__class__
    task.__class__ = _noting(*(name for name, fact in ATTRIBUTES.items() if fact not in foreseen))
    try:
        yield
    finally:
        task.__class__ = usual


@cache
def _noting(*names: str) -> type[ModuleType]:
    def noted(name: str) -> property:
        def get(module: ModuleType) -> Any:
            note_read(ATTRIBUTES[name])
            return vars(module)[name]

        return property(get, lambda module, value: vars(module).__setitem__(name, value))

    members = {name: noted(name) for name in names}
    return type("module", (ModuleType,), members) if names else ModuleType
