"""Finds the job's hottest lines, for `mapreduce run --profile`.

pyinstrument samples from inside the process, so it needs no right to trace. Its `Profiler` would
hold every sample until the task ends, so this adds them up as they come from its sampler.
"""

import linecache
import os
import signal
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from mapreduce.protocol.measures import MAX_HOT_LINES, PROFILE_VARIABLE, LineTime, label
from mapreduce.usercode.exceptions import FUSED, ErrorExplainer

INTERVAL = 0.005

_LineSeconds = defaultdict[tuple[str, int, str], float]
_profile: tuple[ErrorExplainer, _LineSeconds] | None = None


@contextmanager
def profiling(explainer: ErrorExplainer) -> Iterator[list[LineTime]]:
    """The list is filled when the block ends."""
    global _profile
    lines: list[LineTime] = []
    if not os.environ.get(PROFILE_VARIABLE):
        yield lines
        return
    seconds: _LineSeconds = defaultdict(float)
    _profile = explainer, seconds
    try:
        with _regular_calls(), profiling_this_thread():
            yield lines
    finally:
        _profile = None
    hottest = sorted(seconds.copy().items(), key=lambda item: -item[1])[:MAX_HOT_LINES]
    for (file, number, function), spent in hottest:
        place, code = f"{explainer.shown(file)}, line {number}", linecache.getline(file, number)
        lines.append(LineTime(label(place), label(function), label(code.strip()), spent))


@contextmanager
def profiling_this_thread(*, is_async: bool = False) -> Iterator[None]:
    """With `is_async`, the current asyncio task, whose waits count as a thread's do."""
    if _profile is None:
        yield
        return
    from pyinstrument.stack_sampler import get_stack_sampler

    sampler, add = get_stack_sampler(), partial(_add_sample, *_profile)
    sampler.subscribe(add, desired_interval=INTERVAL, use_async_context=is_async)
    try:
        yield
    finally:
        sampler.unsubscribe(add)


def _add_sample(
    explainer: ErrorExplainer,
    seconds: _LineSeconds,
    stack: list[str],
    elapsed: float,
    waiting: Any,
) -> None:
    """It goes to the innermost of the job's own lines."""
    from pyinstrument.frame_info import parse_frame_info

    if waiting is not None and waiting.state != "in_context":
        stack = waiting.info if waiting.state == "out_of_context_awaited" else []
    for frame in reversed(stack):
        identifier, attributes = parse_frame_info(frame)
        function, file, *_ = *identifier.split("\0"), ""
        number = next((int(each[1:]) for each in attributes if each.startswith("l")), 0)
        if number and file != FUSED and explainer.owns(file):
            seconds[file, number, function] += elapsed
            return


@contextmanager
def _regular_calls() -> Iterator[None]:
    """The sampler looks only at a call, so a loop with none would be put down to the next line
    that has one. A signal's handler is a call."""
    with ExitStack() as undo:
        if threading.current_thread() is threading.main_thread():
            usual = signal.signal(signal.SIGPROF, lambda *_: None)
            # The default would end the process if a last signal were on its way.
            undo.callback(signal.signal, signal.SIGPROF, usual or signal.SIG_IGN)
            signal.siginterrupt(signal.SIGPROF, False)
            signal.setitimer(signal.ITIMER_PROF, INTERVAL, INTERVAL)
            undo.callback(signal.setitimer, signal.ITIMER_PROF, 0)
        yield
