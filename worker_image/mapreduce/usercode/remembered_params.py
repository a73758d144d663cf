"""The params that libraries have read in this process, which may go on to run other jobs.

A library outlives a job, and may remember what it read without asking again. So while it stays
loaded, all work counts as reading that param. If the param has had another value, nobody knows
which one the work used, and it is good for this process alone.
"""

import dis
import os
import sys
from types import FrameType
from weakref import WeakKeyDictionary

from mapreduce.usercode.digest import digest

_THIS_PROCESS = os.urandom(8)

_reads: WeakKeyDictionary[object, set[tuple[str, str]]] = WeakKeyDictionary()
"""For each module, the name that a param has in a fingerprint, and a digest of its value."""


def names_params(frame: FrameType) -> bool:
    """Whether the expression that is running has `task.params` in it.

    If not, the reader may be compiled code, which has no frame of its own.
    """

    def span(instruction: dis.Instruction) -> list[tuple[int, int]]:
        at = instruction.positions or dis.Positions()
        return [(at.lineno or 0, at.col_offset or 0), (at.end_lineno or 0, at.end_col_offset or 0)]

    code = list(dis.get_instructions(frame.f_code))
    start, end = span(next(each for each in reversed(code) if each.offset <= frame.f_lasti))
    inside = [each.argval for each in code if start <= span(each)[0] < span(each)[1] <= end]
    names = [each for each in inside if isinstance(each, str)]
    return "task" in names and "params" in names


def note(aspect: str, value: str, frame: FrameType | None) -> None:
    """With no `frame`, the reader is unknown, and is taken to stay for ever."""
    module = sys.modules.get(frame.f_globals.get("__name__", "")) if frame else sys
    # A function that came in a pickle has globals of its own, which go with its job.
    if frame is None or getattr(module, "__dict__", None) is frame.f_globals:
        _reads.setdefault(module, set()).add((aspect, value))


def remembered() -> set[tuple[str, str]]:
    loaded = (
        each for each in list(_reads) if sys.modules.get(vars(each).get("__name__", "")) is each
    )
    return set().union(*(_reads[module] for module in loaded))


def in_doubt(values: dict[str, str]) -> dict[str, str]:
    """What stands for each of this job's values that a library may remember otherwise."""
    others = sorted(
        (aspect, value) for aspect, value in remembered() if values.get(aspect, "") != value
    )
    return {aspect: digest((values.get(aspect), others, _THIS_PROCESS)) for aspect, _ in others}
