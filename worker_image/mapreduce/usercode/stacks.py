"""Where the job's code stands at this moment, for the message of a task that timed out."""

import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import dropwhile
from types import FrameType
from typing import Any

from mapreduce.usercode.exceptions import ENGINE

_MOST_FRAMES = 12

slowest_call: Callable[[], Callable[[], str] | None] | None = None
"""A weak reference to what describes the slowest of the calls that `runner/calls/` is making."""
_places: dict[object, tuple[FrameType, Callable[[], str]]] = {}


@contextmanager
def naming(frame: FrameType, place: Callable[[], str]) -> Iterator[None]:
    """`place` names the record while `frame` is on the stack, and not suspended in a generator."""
    _places[key := object()] = frame, place
    try:
        yield
    finally:
        del _places[key]


def where_the_code_stands() -> str:
    describe = slowest_call and slowest_call()
    if describe and (call := describe()):
        return call
    main = threading.main_thread().ident or 0
    places = dict(list(_places.values()))
    frames = (frame for frame, _ in traceback.walk_stack(sys._current_frames()[main]))
    place = next((places[frame]() for frame in frames if frame in places), "")
    return f"{place}\n{of_thread(main)}".strip()


def of_thread(thread: int) -> str:
    """The job's frames and those of libraries, without what led to the engine's first."""
    frames = reversed([frame for frame, _ in traceback.walk_stack(sys._current_frames()[thread])])
    return _formatted(list(dropwhile(lambda frame: not _is_engines(frame), frames)))


def of_suspended(waiting: Any) -> str:
    """Of a coroutine or an async generator, and what it awaits."""

    def frames(link: Any) -> Iterator[FrameType]:
        while frame := getattr(link, "cr_frame", None) or getattr(link, "ag_frame", None):
            yield frame
            link = getattr(link, "cr_await", None) or getattr(link, "ag_await", None)

    return _formatted(list(frames(waiting)))


def _is_engines(frame: FrameType) -> bool:
    return frame.f_code.co_filename.startswith((ENGINE, "<frozen "))


def _formatted(frames: list[FrameType]) -> str:
    shown = [(frame, frame.f_lineno) for frame in frames if not _is_engines(frame)]
    # The first are the job's own, and the last say what a library waits for.
    del shown[_MOST_FRAMES // 2 : -_MOST_FRAMES // 2]
    return "".join(traceback.StackSummary.extract(iter(shown)).format()).rstrip()
