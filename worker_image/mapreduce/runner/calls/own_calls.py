"""The calls that a slot makes itself, one by one or many at once."""

from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

from mapreduce.runner.bad_records.crash_notes import CrashNotes
from mapreduce.runner.calls.call import Call
from mapreduce.runner.calls.call_path import following_calls
from mapreduce.runner.calls.call_policy import CallPolicy
from mapreduce.runner.calls.caller import Caller
from mapreduce.runner.calls.outcome import Holding, Outcome
from mapreduce.runner.calls.pools import CoroutinePool, Pool, QueuedCall, ThreadPool
from mapreduce.usercode.calling import UserFunction
from mapreduce.usercode.exceptions import ErrorExplainer

_LONGEST_WAIT = 0.05


class OwnCalls(ExitStack):
    """Use it in a `with` block, whose end stops whatever is still in flight."""

    def __init__(
        self,
        function: UserFunction,
        policy: CallPolicy,
        capture: Callable[[Any], Any],
        explainer: ErrorExplainer,
        folder: Path,
        crashes: CrashNotes | None = None,
    ) -> None:
        super().__init__()
        self.policy = policy
        self.fraction = 0.0
        """The sum of the finished calls' shares."""
        self._holding = Holding(capture, folder, policy.memory)
        self.crashes = crashes
        self._caller = Caller(function, policy, self._holding, explainer, self.crashes)
        self._pool: Pool | None = None
        self._finished: list[QueuedCall] = []
        self._unfinished = 0
        self._error: BaseException | None = None

    def __enter__(self) -> Self:
        if not self.policy.is_inline:
            kind = CoroutinePool if self.policy.is_async else ThreadPool
            self.enter_context(following_calls())
            self._pool = kind(self._caller, self.policy.concurrency)
            self.callback(self._pool.stop)
        return self

    @property
    def advances(self) -> int:
        return self._holding.advances

    def make(self, call: Call) -> Outcome:
        """For inline calls. `start` and `finished` are for those that overlap."""
        return self._caller.call(call)

    def has_room(self) -> bool:
        return self._error is None and self._unfinished < 2 * self.policy.concurrency

    def start(self, call: Call) -> None:
        self._start(QueuedCall(call))

    def finished(self, *, waits: bool = True) -> list[tuple[Call, Outcome | None]]:
        """A call has no outcome if a fatal fault came before it was made."""
        if self._pool is None:
            return []
        (self._wait if waits else self._take_finished)(self._pool)
        finished, self._finished = self._finished, []
        return [(queued.call, queued.outcome) for queued in finished]

    def outcome_of_half(self, call: Call) -> Outcome:
        """Out of turn, for rows whose output has been refused."""
        if self._pool is None:
            return self.make(call)
        self._start(queued := QueuedCall(call, is_half=True))
        while not queued.is_finished:
            self._wait(self._pool)
        if queued.outcome is None:
            assert self._error is not None
            return Outcome([], {}, fault="", error=self._error, is_fatal=True)
        return queued.outcome

    def _start(self, queued: QueuedCall) -> None:
        assert self._pool is not None
        self._unfinished += 1
        self._pool.add(queued)

    def _wait(self, pool: Pool) -> None:
        if not pool.finished:
            pool.needs_calls.wait(_LONGEST_WAIT)
        pool.needs_calls.clear()
        self._take_finished(pool)

    def _take_finished(self, pool: Pool) -> None:
        while pool.finished:
            queued = pool.finished.popleft()
            queued.is_finished = True
            self._unfinished -= 1
            if (outcome := queued.outcome) is not None and outcome.is_fatal:
                self._error = self._error or outcome.error
            if not queued.is_half:
                self._finished.append(queued)
