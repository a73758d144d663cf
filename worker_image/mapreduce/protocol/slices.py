"""How a divided attempt lends slices of its calls to helpers, which are other, idle slots.

    divided slot ── Offer ──▶ its agent ◀── HelpRequest ── helper's agent ◀── Borrow ── helper

The agents pass on bytes that only slots open. Every request says all that its sender holds, so one
that is lost or repeated does no harm.
"""

from typing import Protocol

from msgspec import Struct

from mapreduce.protocol.remote import KeptRequest
from mapreduce.protocol.work import AttemptId

MAX_HELPERS = 256
"""For one attempt."""


class Slice(Struct, frozen=True, array_like=True):
    number: int
    data: bytes
    """Its calls on the way out, and their outcomes on the way back."""


class Offer(Struct, frozen=True, tag=True):
    setup: bytes
    """What a helper needs to know before its first call."""
    helpers: int | None
    """How many it could keep busy. None while its calls are cheap."""
    slices: list[Slice] = []
    patience: float | None = None
    """Set when it has nothing to do, to take back a slice that waits or has stalled this long."""
    recall: bool = False
    """Take back every slice that waits."""


class OfferReply(Struct, frozen=True, tag=True):
    answered: list[Slice] = []
    unstarted: list[int] = []
    lost: list[int] = []
    """Slices whose helper failed, went silent or stalled."""
    room: int = 0
    """How many more slices the helpers could soon take."""


class Borrow(Struct, frozen=True, tag=True):
    answered: list[Slice] = []
    more: bool = False


class BorrowReply(Struct, frozen=True, tag=True):
    setup: bytes = b""
    """Empty when the helper is to finish what it holds, and leave."""
    slice: Slice | None = None


class HelpRequest(Struct, frozen=True):
    attempt: AttemptId
    helper: str
    held: list[int]
    borrow: Borrow
    leaving: bool = False
    advanced: bool = False
    """Its slot has made progress since the last request."""


class HelpReply(Struct, frozen=True):
    lent: BorrowReply
    wanted: list[int] = []
    """Those of the helper's slices that the attempt still waits for."""


class SliceExchange(Protocol):
    """A slot's way to its agent. `offer` and `borrow` may wait a moment for something to say."""

    def offer(self, offer: Offer) -> OfferReply: ...

    def borrow(self, borrow: Borrow) -> BorrowReply: ...

    def request_kept(self, request: KeptRequest) -> bytes:
        """Fails as `RemoteFiles` does."""
