"""What `status.history` holds: the job's past, thinned to a fixed size, for the status page."""

from enum import StrEnum

from msgspec import Struct, field

from mapreduce.protocol.work import AttemptId
from mapreduce_operator.api.packed_text import pack_text, unpack_text

HISTORY_VERSION = 1


class Ending(StrEnum):
    RUNNING = "running"
    WON = "won"
    STOPPED = "stopped"
    FAILED = "failed"
    LOST = "lost"


class BytesSoFar(Struct, frozen=True, array_like=True):
    """Bytes so far, work that was done twice included. Rates are differences between neighbours."""

    time: int
    input_bytes: int
    shuffled_bytes: int
    output_bytes: int


class Span(Struct, frozen=True, array_like=True):
    """One attempt on the timeline."""

    attempt: AttemptId
    worker: str
    start: int
    end: int
    ending: Ending
    backup: bool


class StageSpan(Struct, frozen=True, array_like=True):
    """One round of one step on the timeline."""

    stage: int
    """The number in its tasks' names, such as the 10 of `s10-map-00003`."""
    step: int
    round: int
    start: int
    end: int


class History(Struct):
    origin: float = 0.0
    """A Unix time. Every other time is in milliseconds since then."""
    samples: list[BytesSoFar] = field(default_factory=list)
    spans: list[Span] = field(default_factory=list)
    spans_dropped: int = 0
    partition_bytes: list[int] = field(default_factory=list)
    """The input of the latest stage's reduce tasks, 0 until they finish. With many partitions,
    each bar is the largest of `partitions_per_bar` neighbours."""
    partitions_per_bar: int = field(default=1, name="partitions_per_entry")
    stages: list[StageSpan] = field(default_factory=list)
    """In order. Of many, only the latest and those that have a span are kept."""

    def pack(self) -> str:
        return pack_text(self, HISTORY_VERSION)

    @classmethod
    def unpack(cls, text: str) -> "History":
        return unpack_text(text, cls, HISTORY_VERSION) if text else cls()
