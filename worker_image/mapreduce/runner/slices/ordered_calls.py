"""Gives a task's outcomes in input order, from its own slot, its helpers and earlier attempts."""

import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Self

from mapreduce import task
from mapreduce.errors import UserCodeError
from mapreduce.runner.calls.call import Call
from mapreduce.runner.calls.outcome import Outcome
from mapreduce.runner.calls.own_calls import OwnCalls
from mapreduce.runner.slices.lender import Lender
from mapreduce.runner.slices.messages import PLACE, WORTH_HELP, CallReply, HelperSetup
from mapreduce.runner.slices.pace import RECORD_SECONDS, Pace, SlowdownCheck
from mapreduce.runner.slices.packing import pack_outcome, unpack_outcome
from mapreduce.runner.slices.slice_keeping import WORTH_A_WRITE, WORTH_KEEPING, SliceKeeper
from mapreduce.runner.slices.window import WINDOW_BYTES, HeldCall, Window
from mapreduce.spec.base import to_seconds
from mapreduce.task_context import TaskContext
from mapreduce.usercode.calling import Functions
from mapreduce.usercode.exceptions import ExplainedError

_STALL_SECONDS = 4.0
_WAIT = 0.05
_TRIAL_RECORDS, _TRIAL_BYTES = 64, 1 << 20
_FEWEST_AHEAD = 1024


class OrderedCalls:
    """Use it in a `with` block, whose end keeps what is finished however the task ends."""

    def __init__(
        self,
        context: TaskContext,
        functions: Functions,
        own: OwnCalls,
        setup: HelperSetup | None,
        keeper: SliceKeeper | None,
    ) -> None:
        """With no `setup`, the function is not stateless, and all its calls stay in this slot."""
        self.pace, self.slowdown = Pace(), SlowdownCheck()
        self._context, self._functions, self.own = context, functions, own
        self._keeper, self._is_stateless = keeper, setup is not None
        self._window = window = Window()
        self._lender: Lender | None = None
        if context.slices is not None and setup is not None:
            at_once = own.policy.concurrency
            self._lender = Lender(context.slices, setup, window, self.pace, at_once, self._arrive)
            if context.has_asked_for_help:  # The helpers need only one slow call to begin.
                self._lender.is_divided, self.pace.costly_seconds = True, WORTH_HELP
        self._weight = 0
        self._has_more = True
        self._read_error: Exception | None = None
        self._flying: dict[int, tuple[HeldCall, float]] = {}
        self._arrivals: deque[tuple[HeldCall, bytes]] = deque()
        self._failures: list[tuple[Call, BaseException]] = []
        self._busy_since: float | None = None
        self._is_idle = False
        self._ending = threading.Event()
        self._thread = threading.Thread(target=self._run_beside, daemon=True)
        self._thread_error: Exception | None = None

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ending.set()
        self._thread.join()
        # A service may charge for a call, however quick it was.
        least = WORTH_A_WRITE if self.pace.is_costly else WORTH_KEEPING
        is_worth = self.pace.costly_seconds >= least or not self.own.policy.is_inline
        if is_worth:
            self.keep_now()

    def keep_now(self) -> None:
        if self._keeper:
            self._keeper.write()

    @property
    def has_kept(self) -> bool:
        """An earlier attempt has made some of the calls that are still to come."""
        return self._keeper is not None and self._keeper.has_more

    @property
    def is_cheap(self) -> bool:
        is_worth_holding = self._is_stateless and (self.pace.is_costly or self.has_kept)
        return self.own.policy.is_inline and not is_worth_holding

    def outcomes(self, calls: Iterable[Call]) -> Iterator[tuple[Call, Outcome]]:
        in_order, unread, self._has_more = self._window.in_order, iter(calls), True
        self.pace.begin_trial()
        while self._has_more or in_order:
            if self.is_cheap and not in_order:
                yield from self._cheap_outcomes(unread)
            self._read_ahead(unread)
            self._call_or_wait()
            if self._failures:
                self._raise_if_due()
            while in_order and (outcome := in_order[0].outcome) is not None:
                held = in_order.popleft()
                self._weight -= held.weight
                self._window.yielded -= outcome.weight
                yield held.call, outcome
        self._busy_since, self._is_idle = None, False
        if self._read_error is not None:
            raise self._read_error

    def _raise_if_due(self) -> None:
        """A fatal fault waits for earlier calls, and for later ones if they can be kept."""
        call, error = min(self._failures, key=lambda failure: failure[0].number)
        flying = (held.call.number for held, _ in self._flying.values())
        waits = any(self._is_stateless or number < call.number for number in flying)
        if not (waits or (self._lender and self._lender.offered)):
            raise self._functions.explainer.explain(error, call.block.place(call)) from error

    def _cheap_outcomes(self, unread: Iterator[Call]) -> Iterator[tuple[Call, Outcome]]:
        """Until a call is slow, with no reading ahead."""
        own, clock = self.own, time.monotonic
        self._busy_since = None
        for call in unread:
            task.input_path, began = call.block.path, clock()
            outcome = call.block.sampled.get(call.index) or own.make(call)
            is_slow = (seconds := clock() - began) > RECORD_SECONDS * call.size
            if is_slow or outcome.is_fatal or (own.crashes and own.crashes.knows(call)):
                self._finish_own(self._enter(call, is_made=True), outcome, seconds)
                return
            own.fraction += call.size * call.block.share
            yield call, outcome
        self._has_more = False

    def _read_ahead(self, unread: Iterator[Call]) -> None:
        window, until = self._window, time.monotonic() + _WAIT
        fewest = 2 * self.own.policy.concurrency - 1
        most, room = _TRIAL_RECORDS, _TRIAL_BYTES
        if self._lender is None:
            most, room = fewest, WINDOW_BYTES
        elif fewest > 1 and not self._flying:
            most, room = 2 * fewest, WINDOW_BYTES  # The rest is read once calls are in flight.
        elif self.pace.costly_seconds >= WORTH_HELP or fewest > 1:
            slices = 2 * len(self._lender.offered) + 8
            most = max(_FEWEST_AHEAD, 2 * fewest, slices * self._lender.calls_per_slice)
            room = WINDOW_BYTES
        while self._has_more and not (self.is_cheap or self._failures):
            unstarted = len(window.waiting) + len(window.staying)
            is_full = self._weight + window.yielded >= room or unstarted >= most
            if (is_full or time.monotonic() > until) and len(window.in_order) >= fewest:
                return
            try:
                self._enter(next(unread), is_made=False)
            except StopIteration:
                self._has_more = False
            except Exception as error:
                self._has_more, self._read_error = False, error  # The records before it come first.

    def _enter(self, call: Call, *, is_made: bool) -> HeldCall:
        held = HeldCall(call, self._keeper.checksum(call) if self._keeper else 0)
        self._window.in_order.append(held)
        self._weight += held.weight
        if is_made:
            return held
        keeper = self._keeper if self.has_kept and call.size else None
        kept = keeper.take(call.number, held.checksum) if keeper else None
        if kept := kept or call.block.sampled.get(call.index):
            self._context.progress.replayed += call.size * call.block.share
            self._settle(held, kept)
        elif self.own.crashes and self.own.crashes.knows(call):
            self._window.staying.append(held)
        else:
            self._window.waiting.append(held)
        return held

    def _call_or_wait(self) -> None:
        own, window = self.own, self._window
        if self._thread_error is not None:
            raise self._thread_error
        if self._keeper:
            self._keeper.wait_for_slow_store()
        window.changed.clear()
        began = self._busy_since = self._busy_since or time.monotonic()
        has_work = bool(self._arrivals)
        while own.has_room() and not self._failures and (held := window.take(is_own_slot=True)):
            self._is_idle, has_work = False, True
            if own.policy.is_inline:
                reading, task.input_path = task.input_path, held.call.block.path
                began = self._busy_since = time.monotonic()
                outcome = own.make(held.call)
                task.input_path, self._busy_since = reading, None
                self._finish_own(held, outcome, time.monotonic() - began)
                break
            self._flying[id(held.call)] = held, time.monotonic()
            own.start(held.call)
        self._is_idle = bool(self._failures) or (own.has_room() and not has_work)
        if self._flying:
            self._take_finished(began)
        elif not has_work and window.in_order and window.in_order[0].outcome is None:
            self._busy_since = None
            window.changed.wait(_WAIT)
            self._context.progress.tick()  # A helper that stalls has its slice taken back.
        while self._arrivals:
            held, data = self._arrivals.popleft()
            window.unpacked += len(data)
            if arrived := unpack_outcome(data, self._context, is_from_store=False):
                self._settle(held, arrived)
            else:
                window.staying.append(held)

    def _take_finished(self, since: float) -> None:
        if finished := self.own.finished():
            now, self._busy_since = time.monotonic(), None
            self.pace.note(now - since, len(finished))
            self.pace.costly_seconds += now - since
        for call, outcome in finished:
            held, began = self._flying.pop(id(call))
            if outcome is not None:
                self._finish_own(held, outcome, now - began)

    def _finish_own(self, held: HeldCall, outcome: Outcome, seconds: float) -> None:
        call, pace = held.call, self.pace
        if outcome.is_fatal:
            assert outcome.error is not None
            self._failures.append((call, outcome.error))
            return
        pace.longest_call = max(pace.longest_call, seconds)
        if self.own.policy.is_inline:
            pace.add(seconds, call.size, call.block.weight_of(call) + outcome.weight)
        is_costly = pace.is_costly or (self.own.crashes and self.own.crashes.knows(call))
        if self._keeper and is_costly and (data := pack_outcome(outcome, self._context)):
            self._keep(held, data)
        self._settle(held, outcome)

    def _settle(self, held: HeldCall, outcome: Outcome) -> None:
        held.outcome = outcome
        self._window.yielded += outcome.weight
        self.own.fraction += held.call.size * held.call.block.share
        self._context.progress.tick()

    def _keep(self, held: HeldCall, data: bytes) -> None:
        if self._keeper and held.call.size:
            self._keeper.add(held.call.number, held.checksum, data)

    def _arrive(self, held: HeldCall, reply: CallReply) -> None:
        """On the other thread, so that helpers' work is kept while this slot is inside a call."""
        self._context.progress.tick()
        if reply.error:
            message = reply.error.replace(PLACE, held.call.block.place(held.call))
            kind = ExplainedError if reply.ends_job else UserCodeError
            self._failures.append((held.call, kind(message)))
            return
        if reply.outcome:
            self._keep(held, reply.outcome)
            if self.own.crashes:
                self.own.crashes.save(held.call, held.checksum, reply.outcome)
        self._window.arrived += len(reply.outcome)
        self._arrivals.append((held, reply.outcome))

    def _run_beside(self) -> None:
        try:
            # The pause between exchanges lets the task's own thread ask the agent for input.
            while not self._ending.wait(_WAIT / 25 if self._is_lending() else _WAIT):
                self.slowdown.look()
                if self._keeper and self.pace.costly_seconds >= WORTH_KEEPING:
                    self._keeper.write_if_due()
                if self._lender:
                    self._lender.exchange(
                        is_costly=self._is_worth_help(),
                        patience=self._patience() if self._is_idle else None,
                        is_failing=bool(self._failures),
                    )
            if self._lender:
                self._lender.withdraw()
        except Exception as error:
            self._thread_error = error

    def _is_lending(self) -> bool:
        if self._lender is None:
            return False
        has_calls = self._has_more or bool(self._window.waiting)
        will_lend = not self.own.policy.is_inline or self._is_worth_help()
        return bool(self._lender.offered) or (has_calls and will_lend)

    def _is_worth_help(self) -> bool:
        since, pace = self._busy_since, self.pace
        running = time.monotonic() - since if since else 0.0
        if running > max(_WAIT / 2, WORTH_HELP - pace.costly_seconds) and not pace.call_seconds:
            pace.note(running, len(self._flying) or 1)
        is_costly = pace.is_costly and pace.call_seconds > 0 and pace.costly_seconds >= WORTH_HELP
        # Calls are made to overlap because they are slow, so those need not be timed first.
        is_backlog = bool(self._flying and self._window.waiting)
        return is_costly or is_backlog or running > WORTH_HELP

    def _patience(self) -> float:
        faults = self._context.spec.faults
        limit = to_seconds(faults.task_timeout)
        stall = max(_STALL_SECONDS, 3 * self.pace.longest_call)
        return min(limit, stall) if faults.backup_tasks else limit
