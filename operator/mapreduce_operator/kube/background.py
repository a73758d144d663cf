"""Work that nothing waits for."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeVar

from mapreduce.protocol.waiting import wait_at_most
from mapreduce_operator.kube.apiserver.client import ApiError

log = logging.getLogger(__name__)

Result = TypeVar("Result")

# The event loop keeps only weak references to its tasks.
_running: set[asyncio.Task[None]] = set()


def spawn(work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
    task = asyncio.create_task(work)
    _running.add(task)
    task.add_done_callback(_finished)
    return task


def _finished(task: asyncio.Task[None]) -> None:
    _running.discard(task)
    if not task.cancelled() and (error := task.exception()):
        log.error("background work failed", exc_info=error)


async def keep_trying(what: str, call: Callable[[], Awaitable[Result]]) -> Result:
    pause = 0.5
    while True:
        try:
            return await call()
        except ApiError as error:
            log.warning("cannot %s: %s", what, error)
        await asyncio.sleep(pause)
        pause = min(2 * pause, 10)


async def until_one_ends(*tasks: asyncio.Task[Any]) -> None:
    """Raises what that task raised."""
    done, _ = await asyncio.wait(tasks, return_when="FIRST_COMPLETED")
    for task in done:
        task.result()


async def wait_and_clear(event: asyncio.Event, timeout: float | None) -> None:
    """Wait until the event is set or the time is up, and clear it."""
    await wait_at_most(event, timeout)
    event.clear()
