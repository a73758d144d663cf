"""Makes one call, so that a try that fails leaves no trace: tries again, halves a batch, gives up.

The rules are written once, as coroutines. For a plain function they never suspend, since its waits
block, and `run_now` runs them with no event loop.
"""

import asyncio
import errno
import inspect
import random
import threading
import weakref
from collections.abc import AsyncIterable, Coroutine
from typing import Any

from mapreduce import counting
from mapreduce.errors import JobError
from mapreduce.runner.bad_records.crash_notes import CrashNotes
from mapreduce.runner.calls import call_path
from mapreduce.runner.calls.call import Call
from mapreduce.runner.calls.call_policy import CallPolicy
from mapreduce.runner.calls.outcome import Holding, Outcome, Yielded
from mapreduce.runner.calls.rate_limiter import RateLimiter
from mapreduce.shuffle.portable.stream import Values
from mapreduce.usercode import stacks
from mapreduce.usercode.calling import UserFunction
from mapreduce.usercode.exceptions import ErrorExplainer, summary

FIRST_BACKOFF, LONGEST_BACKOFF = 0.5, 30.0
_ERROR_BYTES = 16 << 10
_SIGN_OF_LIFE = 0.1


def run_now(coroutine: Coroutine[Any, Any, Outcome]) -> Outcome:
    try:
        coroutine.send(None)
    except StopIteration as stop:
        outcome: Outcome = stop.value
        return outcome
    raise AssertionError("a plain function's call was suspended")


def _is_running(waiting: Any) -> bool:
    if inspect.isasyncgen(waiting):
        return waiting.ag_running and waiting.ag_await is None
    return inspect.iscoroutine(waiting) and waiting.cr_running


class Caller:
    def __init__(
        self,
        function: UserFunction,
        policy: CallPolicy,
        holding: Holding,
        explainer: ErrorExplainer,
        crashes: CrashNotes | None,
    ) -> None:
        # A pipeline's function has a second form, which counts for each call apart.
        self._function: UserFunction = getattr(function, "__for_outcomes__", function)
        self._policy, self._holding = policy, holding
        self._explainer, self._crashes = explainer, crashes
        self._is_inline = policy.is_inline
        self._chance = random.Random()  # Not the module's, which the job may have seeded.
        self.stopped = threading.Event()
        self._limiter = policy.rate_limit and RateLimiter(
            policy.rate_limit, self._tick, self.stopped
        )
        self._running: dict[int, tuple[Call, int, Any]] = {}
        """The calls that are inside the function, oldest first, with their thread and coroutine."""
        stacks.slowest_call = weakref.WeakMethod(self._describe_slowest)

    def _tick(self) -> None:
        self._holding.advances += 1

    def _describe_slowest(self) -> str:
        """The call that has run longest, or one that blocks the event loop, and where it stands."""
        running = list(self._running.values())
        blocking = [each for each in running if _is_running(each[2])]
        for call, thread, waiting in blocking or running:
            is_suspended = waiting is not None and not blocking
            stack = stacks.of_suspended(waiting) if is_suspended else stacks.of_thread(thread)
            return f"{call.block.place(call)}\n{stack}"
        return ""

    def call(self, call: Call) -> Outcome:
        """For a plain function."""
        if self._crashes or self._limiter:
            return run_now(self.settle(call))
        outcome = self._try_plain(call, False)
        return outcome if outcome.fault is None else run_now(self._mend(call, outcome))

    async def settle(self, call: Call) -> Outcome:
        if self._crashes and (death := self._crashes.death_of(call)):
            return await self._halve(call) if call.size > 1 else Outcome([], {}, fault=death)
        outcome = await self._try(call, False)
        return outcome if outcome.fault is None else await self._mend(call, outcome)

    async def _mend(self, call: Call, outcome: Outcome) -> Outcome:
        """A fault that passes must neither skip a record nor cut a batch, even a half of one."""
        tries, retries = 1, self._policy.retries
        # Waiting does not mend a pair that the engine refuses.
        while tries <= retries and not (outcome.is_fatal or isinstance(outcome.error, JobError)):
            longest = min(LONGEST_BACKOFF, FIRST_BACKOFF * 2 ** (tries - 1))
            await self._wait(self._chance.uniform(longest / 2, longest))
            if (outcome := await self._try(call, True)).fault is None:
                return outcome
            tries += 1
        outcome.is_fatal |= not self._policy.skips
        if outcome.is_fatal:
            return outcome
        if tries == 1:
            second = await self._try(call, True)
            if second.fault is None or second.is_fatal:
                return second
        return await self._halve(call) if call.size > 1 else outcome

    async def _halve(self, call: Call) -> Outcome:
        halves = []
        for half in call.halves():
            if (outcome := await self.settle(half)).is_fatal:
                return outcome
            halves.append(outcome)
        return Outcome([], {}, sum(half.weight for half in halves), halves)

    async def _wait(self, seconds: float) -> None:
        """In short steps, which show that the task has not stalled."""
        while seconds > 0 and not self.stopped.is_set():
            if self._policy.is_async:
                await asyncio.sleep(min(seconds, _SIGN_OF_LIFE))
            else:
                self.stopped.wait(min(seconds, _SIGN_OF_LIFE))
            seconds -= _SIGN_OF_LIFE
            self._tick()

    async def _try(self, call: Call, again: bool) -> Outcome:
        if self._crashes and (saved := self._crashes.outcome_of(call)):
            return saved
        if self._limiter and self._policy.is_async:
            await self._limiter.wait_on_loop()
        elif self._limiter:
            self._limiter.wait()
        if self.stopped.is_set():
            return self._failure(asyncio.CancelledError())
        begun, is_async = self._crashes and self._crashes.begin(call), self._policy.is_async
        outcome = await self._try_async(call, again) if is_async else self._try_plain(call, again)
        if self._crashes and begun:
            self._crashes.end(call, outcome, begun)
        return outcome

    async def _try_async(self, call: Call, again: bool) -> Outcome:
        yielded, counters = Yielded(self._holding), self._enter(call)
        take = yielded.add_batches_or_pairs if call.block.is_batch else yielded.add_pairs
        arguments = call.block.arguments(call, again)
        try:
            output = self._function(*arguments)
            self._running[id(call)] = call, threading.get_ident(), output
            if inspect.isawaitable(output):
                output = await output
            if isinstance(output, AsyncIterable):
                async for item in output:
                    take([item])
            else:
                take(output)
            return yielded.outcome(counters)
        except BaseException as error:
            return self._failure(error)
        finally:
            self._running.pop(id(call), None)
            if type(arguments[-1]) is Values:
                arguments[-1].expire()

    def _try_plain(self, call: Call, again: bool) -> Outcome:
        yielded, totals = Yielded(self._holding), counting.counters
        arguments = call.block.arguments(call, again)
        counters: dict[str, int]
        if self._is_inline:
            # Unlike a context, this also catches what is counted on the function's own threads.
            counters = counting.counters = {}
            self._holding.advances += 1
        else:
            counters = self._enter(call)
        self._running[id(call)] = call, threading.get_ident(), None
        try:
            if call.block.is_batch:
                yielded.add_batches_or_pairs(self._function(*arguments))
            elif (output := self._function(*arguments)) is not None:
                yielded.add_pairs(output)
            return yielded.outcome(counters)
        except KeyboardInterrupt as error:
            if self._is_inline:
                raise
            return self._failure(error)
        except BaseException as error:
            return self._failure(error)
        finally:
            del self._running[id(call)]
            if self._is_inline:
                counting.counters = totals
            if type(arguments[-1]) is Values:
                arguments[-1].expire()

    def _enter(self, call: Call) -> dict[str, int]:
        """Make `task` true to this call, in the context of its thread or asyncio task."""
        counters: dict[str, int] = {}
        counting.of_call.set(counters)
        call_path.of_call.set(call.block.path)
        self._holding.advances += 1
        return counters

    def _failure(self, error: BaseException) -> Outcome:
        is_fatal = (
            self.stopped.is_set()
            or isinstance(error, counting.CounterError)
            or not self._explainer.is_users(error)
            # A full disk says nothing about the record.
            or (isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT))
        )
        return Outcome([], {}, _ERROR_BYTES, None, summary(error), error, is_fatal)
