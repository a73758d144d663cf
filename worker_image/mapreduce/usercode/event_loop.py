"""The one event loop on which a process runs the job's `async` code.

It outlives tasks, because a client keeps its connections on the loop that first used it. It has a
thread of its own, so that reading input and writing output never hold up the calls in flight.
"""

import asyncio
import contextlib
import inspect
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import cache
from typing import Any


def is_async(function: object) -> bool:
    """Also for a class, or an instance, whose `__call__` is."""
    kind = function if inspect.isclass(function) else type(function)
    return any(
        inspect.iscoroutinefunction(each) or inspect.isasyncgenfunction(each)
        for each in (function, kind.__call__)
    )


@cache
def event_loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()

    def run() -> None:
        asyncio.set_event_loop(loop)
        while True:
            # These two escape the loop from any task, and also reach whoever awaits that task.
            with contextlib.suppress(SystemExit, KeyboardInterrupt):
                loop.run_forever()

    threading.Thread(target=run, name="mapreduce-event-loop", daemon=True).start()
    return loop


os.register_at_fork(after_in_child=event_loop.cache_clear)


async def _result(function: Callable[[], Any]) -> Any:
    output = function()
    if inspect.isawaitable(output):
        output = await output
    return [item async for item in output] if inspect.isasyncgen(output) else output


def run_on_loop(function: Callable[[], Any], timeout: float | None = None) -> Any:
    """What it returns, awaited if need be. What an `async def` yields comes as a list."""
    done: Future[Any] = Future()

    async def run() -> None:
        try:
            done.set_result(await _result(function))
        except BaseException as error:
            done.set_exception(error)

    running = asyncio.run_coroutine_threadsafe(run(), event_loop())
    try:
        return done.result(timeout)
    finally:
        running.cancel()


def make_instance(kind: Callable[[], Any]) -> Any:
    """An async class is made on the loop, where clients such as aiohttp's must be."""
    return run_on_loop(lambda: [kind()])[0] if is_async(kind) else kind()


def closer_of(instance: object) -> Callable[[], Any] | None:
    close = getattr(instance, "close", None)
    if close is not None and (is_async(instance) or is_async(close)):
        return lambda: run_on_loop(close)
    return close
