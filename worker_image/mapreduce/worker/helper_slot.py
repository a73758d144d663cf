"""The agent's side of a slot that helps another's attempt. Its failure costs that task nothing."""

import asyncio
import secrets
import time
from collections.abc import Awaitable, Callable

from mapreduce.protocol.control import STOP_SECONDS, Help
from mapreduce.protocol.slices import Borrow, BorrowReply, HelpReply, HelpRequest
from mapreduce.protocol.work import Success
from mapreduce.worker.job_view import JobView
from mapreduce.worker.slot import Slot
from mapreduce.worker.slot_messages import Advance, SlotWork

HEARTBEAT = 0.5

AskWorker = Callable[[str, HelpRequest], Awaitable[HelpReply | None]]


class Helper:
    def __init__(self, helps: Help, ask: AskWorker) -> None:
        self.helps, self._ask = helps, ask
        self.leaving = False
        """It is to finish the slices that it holds, and take no more."""
        self._name = secrets.token_hex(8)
        self._held: set[int] = set()
        self._needed = time.monotonic()
        self._advanced = False
        self._asking = asyncio.Lock()

    async def run(self, slot: Slot, view: JobView, folder: str) -> bool:
        """False if the slot failed, as it probably would again."""
        work = SlotWork(self.helps.attempt, folder, *view.files_for(None))
        running = asyncio.create_task(slot.run(work, self._note_progress, self._borrow))
        stopped = False
        while not (await asyncio.wait([running], timeout=HEARTBEAT))[0]:
            await self._borrow(Borrow())
            if not stopped and time.monotonic() - self._needed > STOP_SECONDS:
                stopped = True
                slot.stop()
        await slot.settle(view.exit_seconds)
        self.leaving = True
        if self._held:
            self._held.clear()
            await self._borrow(Borrow())
        return isinstance(running.result().result, Success)

    def _note_progress(self, _: Advance) -> None:
        self._advanced = True

    async def _borrow(self, borrow: Borrow) -> BorrowReply:
        async with self._asking:
            self._held -= {answer.number for answer in borrow.answered}
            borrow = Borrow(borrow.answered, borrow.more and not self.leaving)
            held = sorted(self._held)
            request = HelpRequest(
                self.helps.attempt, self._name, held, borrow, self.leaving, self._advanced
            )
            self._advanced = False
            if (reply := await self._ask(self.helps.worker, request)) is None:
                self.leaving = True
                return BorrowReply()
            if reply.lent.slice:
                self._held.add(reply.lent.slice.number)
            # With no slice that is wanted, a slot is left alone only while it may yet get one.
            self.leaving |= not reply.lent.setup or not self._held <= set(reply.wanted)
            if reply.wanted or not self.leaving:
                self._needed = time.monotonic()
            return BorrowReply(b"" if self.leaving else reply.lent.setup, reply.lent.slice)
