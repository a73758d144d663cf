"""What the agent and a slot say to each other. Each message follows its length."""

import struct
from pathlib import Path

import msgspec
from msgspec import Struct

from mapreduce.protocol.intermediates import MapOutput, ReduceInput
from mapreduce.protocol.remote import KeptRequest, ListRequest, ReadRequest, Reply
from mapreduce.protocol.slices import Borrow, BorrowReply, Offer, OfferReply
from mapreduce.protocol.work import Assignment, AttemptId, AttemptResult

LENGTH = struct.Struct("!I")


class SlotWork(Struct, frozen=True, tag=True):
    attempt: AttemptId
    folder: str
    spec: str
    job_plan: str
    stage_plan: str
    """These three name files, which a slot reads only when they change. A plan may be empty."""
    assignment: Assignment | None = None
    """None when the slot is to help with the attempt."""
    fetched: ReduceInput | None = None

    @property
    def crash_searches(self) -> Path | None:
        is_after_crash = self.assignment and self.assignment.after_crash
        return Path(self.folder, "crash-searches") if is_after_crash else None


class Advance(Struct, frozen=True, tag=True):
    """Sent whenever the task has advanced."""

    fraction: float
    stateful_field: str = ""
    replayed: float = 0.0


class Stall(Struct, frozen=True, tag=True):
    """Sent when the task is about to time out."""

    where: str


class Done(Struct, frozen=True, tag=True):
    result: AttemptResult
    output: MapOutput | None = None
    peak_memory: int = 0
    exit_code: int | None = None
    """If the process crashed."""


Question = ListRequest | ReadRequest | KeptRequest | Offer | Borrow
Answer = Reply | OfferReply | BorrowReply

decode_for_slot = msgspec.msgpack.Decoder(SlotWork | Answer).decode
decode_for_agent = msgspec.msgpack.Decoder(Advance | Stall | Done | Question).decode


def framed(message: Struct) -> bytes:
    body = msgspec.msgpack.encode(message)
    return LENGTH.pack(len(body)) + body
