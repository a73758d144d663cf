"""Where overlapping calls run: on threads, or as tasks of the slot's event loop."""

import asyncio
import contextlib
import threading
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterator
from queue import Empty, SimpleQueue

from msgspec import Struct

from mapreduce.runner.calls.call import Call
from mapreduce.runner.calls.caller import Caller
from mapreduce.runner.calls.outcome import Outcome
from mapreduce.usercode.event_loop import event_loop, run_on_loop
from mapreduce.usercode.profiling import profiling_this_thread

_STOP_SECONDS = 1.0


class QueuedCall(Struct):
    call: Call
    is_half: bool = False
    outcome: Outcome | None = None
    """Still None in a call that was finished without being made, after a fatal fault."""
    is_finished: bool = False
    """Set by the task's thread, once it has taken the call from `Pool.finished`."""


class Pool(ABC):
    """Starts calls in the order in which they were added."""

    def __init__(self, caller: Caller, concurrency: int) -> None:
        self._caller, self._concurrency = caller, concurrency
        self._queue: SimpleQueue[QueuedCall | None] = SimpleQueue()
        self.finished: deque[QueuedCall] = deque()
        self.needs_calls = threading.Event()
        """Waking the task's thread for every call would cost more than all the rest."""

    @abstractmethod
    def add(self, queued: QueuedCall) -> None: ...

    @abstractmethod
    def stop(self) -> None:
        """Start no more calls, and give those in flight a moment to end."""

    def _queued(self) -> Iterator[QueuedCall]:
        with contextlib.suppress(Empty):
            while queued := self._queue.get_nowait():
                yield queued

    def _finish(self, queued: QueuedCall, outcome: Outcome) -> None:
        queued.outcome = outcome
        self.finished.append(queued)
        if outcome.is_fatal and not self._caller.stopped.is_set():
            self.finished.extend(self._queued())
        if self._queue.qsize() <= self._concurrency // 2 and not self.needs_calls.is_set():
            self.needs_calls.set()

    def _stop_starting(self) -> None:
        self._caller.stopped.set()
        deque(self._queued(), maxlen=0)


class ThreadPool(Pool):
    """Unlike the standard pool's, its threads are daemons: a hung call holds up no exit."""

    def __init__(self, caller: Caller, concurrency: int) -> None:
        super().__init__(caller, concurrency)
        self._threads: list[threading.Thread] = []

    def add(self, queued: QueuedCall) -> None:
        self._queue.put(queued)
        if len(self._threads) < self._concurrency:
            thread = threading.Thread(target=self._work, daemon=True)
            thread.start()
            self._threads.append(thread)

    def stop(self) -> None:
        self._stop_starting()
        for _ in self._threads:
            self._queue.put(None)
        deadline = time.monotonic() + _STOP_SECONDS
        for thread in self._threads:
            thread.join(max(0, deadline - time.monotonic()))

    @profiling_this_thread()
    def _work(self) -> None:
        while (queued := self._queue.get()) and not self._caller.stopped.is_set():
            try:
                outcome = self._caller.call(queued.call)
            except BaseException as error:
                outcome = _engine_failure(error)
            self._finish(queued, outcome)


class CoroutinePool(Pool):
    def __init__(self, caller: Caller, concurrency: int) -> None:
        super().__init__(caller, concurrency)
        self._loop = event_loop()
        self._coroutines: set[asyncio.Task[None]] = set()
        self._is_growing = False

    def add(self, queued: QueuedCall) -> None:
        self._queue.put(queued)
        if not self._is_growing:
            self._is_growing = True
            self._loop.call_soon_threadsafe(self._grow)

    def stop(self) -> None:
        self._stop_starting()
        with contextlib.suppress(TimeoutError):
            run_on_loop(self._cancel, timeout=_STOP_SECONDS)

    def _grow(self) -> None:
        self._is_growing = False
        for _ in range(min(self._queue.qsize(), self._concurrency - len(self._coroutines))):
            self._coroutines.add(self._loop.create_task(self._work()))

    async def _work(self) -> None:
        with profiling_this_thread(is_async=True):
            for queued in self._queued():
                try:
                    outcome = await self._caller.settle(queued.call)
                except BaseException as error:
                    outcome = _engine_failure(error)
                self._finish(queued, outcome)
        self._coroutines.discard(asyncio.current_task())

    async def _cancel(self) -> None:
        for task in self._coroutines:
            task.cancel()
        await asyncio.gather(*self._coroutines, return_exceptions=True)


def _engine_failure(error: BaseException) -> Outcome:
    return Outcome([], {}, fault=repr(error), error=error, is_fatal=True)
