"""The slices of one divided attempt that wait for a helper, are lent, or have come back.

The agent holds them, so that helpers have work while the attempt's own process is inside a call.
"""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from mapreduce.protocol.slices import BorrowReply, HelpReply, HelpRequest, Offer, OfferReply, Slice
from mapreduce.protocol.waiting import wait_at_most

LONGEST_WAIT = 0.05


@dataclass
class _Loan:
    helper: str
    advanced: float


class SliceQueue:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self.wanted_helpers: int | None = None
        self._clock = clock
        self._setup = b""
        self._waiting: deque[Slice] = deque()
        self._loans: dict[int, _Loan] = {}
        self._heard: dict[str, float] = {}
        self._leaving: set[str] = set()
        self._answered: list[Slice] = []
        self._lost: list[int] = []
        self._offered, self._changed = asyncio.Event(), asyncio.Event()

    async def serve_attempt(self, offer: Offer, silence_limit: float) -> OfferReply:
        self.add(offer)
        has_news = self._answered or (self._waiting and offer.patience is not None)
        if offer.slices or not offer.setup:  # With no setup, the attempt is ending.
            self._offered.set()
        elif not has_news:
            await _briefly(self._changed, LONGEST_WAIT)
        return self.collect(offer, silence_limit)

    async def serve_helper(self, request: HelpRequest) -> HelpReply:
        self.hear(request)
        self._changed.set()
        if request.borrow.more and not self._waiting:
            # The slices that it holds cannot be answered while it waits.
            await _briefly(self._offered, LONGEST_WAIT / 5 if request.held else LONGEST_WAIT)
        return self.lend(request)

    def add(self, offer: Offer) -> None:
        self._setup, self.wanted_helpers = offer.setup, offer.helpers
        self._waiting += offer.slices

    def collect(self, offer: Offer, silence_limit: float) -> OfferReply:
        now = self._clock()
        for helper in [name for name, heard in self._heard.items() if now - heard > silence_limit]:
            del self._heard[helper]
            self._leaving.discard(helper)
            self._take_back(lambda _, loan: loan.helper not in self._heard)
        unstarted = []
        if offer.recall:
            unstarted, self._waiting = [each.number for each in self._waiting], deque()
        elif offer.patience is not None and self._waiting:
            unstarted.append(self._waiting.popleft().number)
        if (patience := offer.patience) is not None and not unstarted:
            self._take_back(lambda _, loan: now - loan.advanced > patience)
        room = max(0, len(self._heard) - len(self._leaving) - len(self._waiting))
        reply = OfferReply(self._answered, unstarted, self._lost, room)
        self._answered, self._lost = [], []
        return reply

    def hear(self, request: HelpRequest) -> None:
        helper = request.helper
        for answer in request.borrow.answered:
            if self._loans.pop(answer.number, None):
                self._answered.append(answer)
        self._take_back(lambda number, loan: loan.helper == helper and number not in request.held)
        self._heard[helper] = now = self._clock()
        for number in request.held if request.advanced else ():
            if loan := self._loans.get(number):
                loan.advanced = now
        if request.leaving:
            self._leaving.add(helper)

    def lend(self, request: HelpRequest) -> HelpReply:
        lent = None
        if request.borrow.more and self._waiting:
            lent = self._waiting.popleft()
            self._loans[lent.number] = _Loan(request.helper, self._clock())
        wanted = [number for number, loan in self._loans.items() if loan.helper == request.helper]
        return HelpReply(BorrowReply(self._setup, lent), wanted)

    def _take_back(self, is_lost: Callable[[int, _Loan], bool]) -> None:
        for number in [number for number, loan in self._loans.items() if is_lost(number, loan)]:
            del self._loans[number]
            self._lost.append(number)


async def _briefly(event: asyncio.Event, seconds: float) -> None:
    event.clear()
    await wait_at_most(event, seconds)
