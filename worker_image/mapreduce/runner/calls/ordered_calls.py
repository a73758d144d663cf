"""Runs a task's calls, one by one or many at once, and gives their outcomes in input order."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

from mapreduce.runner.calls.call import Call, Crashes
from mapreduce.runner.calls.call_path import following_calls
from mapreduce.runner.calls.caller import Caller
from mapreduce.runner.calls.outcome import Holding, Outcome
from mapreduce.runner.calls.policy import CallPolicy
from mapreduce.runner.calls.pools import Pending, Pool, TaskPool, ThreadPool
from mapreduce.usercode.calling import UserFunction
from mapreduce.usercode.exceptions import ErrorExplainer

WINDOW_BYTES = 64 << 20
"""Calls run ahead of a slow one until their records and outcomes weigh this much."""
_CALL_BYTES = 512
_LONGEST_WAIT = 0.05


class OrderedCalls(ExitStack):
    """Use it in a `with` block, whose end stops whatever is still in flight."""

    def __init__(
        self,
        function: UserFunction,
        policy: CallPolicy,
        capture: Callable[[Any], Any],
        explainer: ErrorExplainer,
        folder: Path,
        crashes: Crashes | None = None,
    ) -> None:
        super().__init__()
        self.policy = policy
        self.fraction = 0.0
        """The sum of the finished calls' shares."""
        self._holding = Holding(capture, folder, policy.memory)
        self.crashes = {} if crashes is None else crashes
        self._caller = Caller(function, policy, self._holding, explainer, self.crashes)
        self._out_of_order: list[Pending] | None = None
        self._pool: Pool | None = None
        self._unfinished = self._weight = 0
        self._error: BaseException | None = None

    def __enter__(self) -> Self:
        if not self.policy.is_inline:
            kind = TaskPool if self.policy.is_async else ThreadPool
            self.enter_context(following_calls())
            self._pool = kind(self._caller, self.policy.concurrency)
            self.callback(self._pool.stop)
        return self

    @property
    def steps(self) -> int:
        return self._holding.steps

    def outcomes(self, calls: Iterable[Call]) -> Iterator[tuple[Call, Outcome]]:
        """After a fatal outcome come those of the calls that were in flight, and then its error."""
        return self._overlapping(self._pool, iter(calls)) if self._pool else self._inline(calls)

    def make(self, call: Call) -> Outcome:
        """This and the next three are for a caller that keeps the order itself. This is for
        inline calls, and `start` and `finished` are for those that overlap."""
        return self._caller.call(call)

    def has_room(self) -> bool:
        return self._error is None and self._unfinished < 2 * self.policy.concurrency

    def start(self, call: Call) -> None:
        assert self._pool is not None
        self._out_of_order = self._out_of_order or []
        self._unfinished += 1
        self._pool.add(Pending(call))

    def finished(self, *, waits: bool = True) -> list[tuple[Call, Outcome | None]]:
        """A call has no outcome if a fatal fault came before it was made."""
        if self._pool is None:
            return []
        (self._wait if waits else self._take_finished)(self._pool)
        pendings, self._out_of_order = self._out_of_order or [], []
        return [(pending.call, pending.outcome) for pending in pendings]

    def outcome_of_half(self, call: Call) -> Outcome:
        """Out of turn, for rows whose output has been refused."""
        if self._pool is None:
            return self._caller.call(call, is_half=True)
        pending = self._start(self._pool, Pending(call, is_half=True))
        while not pending.is_finished:
            self._wait(self._pool)
        self._weight -= _weight(pending)
        if pending.outcome is None:
            assert self._error is not None
            return Outcome([], {}, fault="", error=self._error, is_fatal=True)
        return pending.outcome

    def _inline(self, calls: Iterable[Call]) -> Iterator[tuple[Call, Outcome]]:
        make = self._caller.call
        for call in calls:
            outcome = make(call)
            self.fraction += call.size * call.block.share
            yield call, outcome
            if outcome.is_fatal and outcome.error:
                raise outcome.error

    def _overlapping(self, pool: Pool, calls: Iterator[Call]) -> Iterator[tuple[Call, Outcome]]:
        window: deque[Pending] = deque()
        has_more = True
        while has_more or window:
            while has_more and self._has_room(pool, len(window)):
                try:
                    window.append(self._start(pool, Pending(next(calls))))
                except StopIteration:
                    has_more = False
                except Exception as error:
                    self._error = error  # The records before it come first.
            has_more = has_more and self._error is None
            if window and not window[0].is_finished:
                self._wait(pool)
            # A long run of finished calls must not keep the pool waiting for new ones.
            while window and window[0].is_finished:
                pending = window.popleft()
                self._weight -= _weight(pending)
                if pending.outcome is not None:
                    yield pending.call, pending.outcome
                if pool.needs_calls.is_set():
                    pool.needs_calls.clear()
                    break
        if self._error is not None:
            raise self._error

    def _has_room(self, pool: Pool, held: int) -> bool:
        self._take_finished(pool)
        concurrency = self.policy.concurrency
        return (
            self._error is None
            and self._unfinished < 2 * concurrency
            and (self._weight < WINDOW_BYTES or held < concurrency)
        )

    def _start(self, pool: Pool, pending: Pending) -> Pending:
        self._unfinished += 1
        self._weight += _weight(pending)
        pool.add(pending)
        return pending

    def _wait(self, pool: Pool) -> None:
        if not pool.finished:
            pool.needs_calls.wait(_LONGEST_WAIT)
        pool.needs_calls.clear()
        self._take_finished(pool)

    def _take_finished(self, pool: Pool) -> None:
        while pool.finished:
            pending = pool.finished.popleft()
            pending.is_finished = True
            self._unfinished -= 1
            if (outcome := pending.outcome) is not None and outcome.is_fatal:
                self._error = self._error or outcome.error
            if self._out_of_order is not None and not pending.is_half:
                self._out_of_order.append(pending)
            elif outcome is not None:
                self._weight += outcome.weight
                if not (outcome.is_fatal or pending.is_half):
                    self.fraction += pending.call.size * pending.call.block.share


def _weight(pending: Pending) -> int:
    call, outcome = pending.call, pending.outcome
    return _CALL_BYTES + call.size * call.block.weight + (outcome.weight if outcome else 0)
