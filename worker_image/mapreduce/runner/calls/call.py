"""One call of a mapper or reducer: on a record, on a key with its values, or on a batch's rows."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from itertools import repeat
from typing import Any

from msgspec import Struct

from mapreduce.errors import Fault
from mapreduce.output.part_sink import PairOrigin
from mapreduce.runner.calls.outcome import Outcome


class CallBlock(ABC):
    """Records that were read together. Keys and rows are records here too."""

    is_batch = False
    path: str | None = None
    """What `task.input_path` is for them."""
    first = 0
    """The number of the first, in a task that numbers its records from 0."""
    size = 0
    weight = 0
    """Roughly the bytes of memory that each one holds."""
    share = 0.0
    """The fraction of the task that each one is."""
    sampled: dict[int, Outcome] = {}  # noqa: RUF012
    """What range sampling got for some of them, by their index, rising. Replace it to change it."""

    @abstractmethod
    def arguments(self, call: "Call", again: bool) -> tuple[Any, ...]:
        """With `again`, as they were before an earlier try could change them."""

    @abstractmethod
    def place(self, call: "Call") -> str:
        """Such as "in the mapper, at in/a.csv, offset 20: ..."."""

    def origin(self) -> PairOrigin:
        """This and `skip` are only for blocks whose outcomes go to `Replay`."""
        raise NotImplementedError

    def skip(self, index: int, fault: Fault) -> None:
        raise NotImplementedError

    def weight_of(self, call: "Call") -> int:
        """How much the function is given to read, whether or not it is all in memory."""
        return call.size * self.weight

    def begin(self) -> None:  # noqa: B027
        """Every earlier block has been replayed, and this one is next."""

    def calls(self) -> Iterator["Call"]:
        if self.is_batch:
            return iter([Call(self, 0, self.size)])
        return map(Call, repeat(self), range(self.size))


class Call(Struct):
    block: CallBlock
    index: int
    size: int = 1
    """More than 1 only for rows of a batch."""

    @property
    def number(self) -> int:
        return self.block.first + self.index

    def halves(self) -> tuple["Call", "Call"]:
        block, half = self.block, self.size // 2
        return Call(block, self.index, half), Call(block, self.index + half, self.size - half)


def calls_of(blocks: Iterable[CallBlock]) -> Iterator[Call]:
    for block in blocks:
        yield from block.calls()
