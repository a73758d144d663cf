"""Hands the outcomes of range sampling's costly calls to the map tasks, which would repeat them.

They are known by their record's `check`. Each is filed under the sixteenth of the input that it
came from, so that sampling writes few files and a map task reads few outcomes that are not its own.
"""

from collections import defaultdict, deque
from collections.abc import Callable
from functools import cached_property
from itertools import accumulate

from mapreduce.output.kept_slices import KeptSlices, Outcomes
from mapreduce.protocol.plan import Piece, Split, StagePlan
from mapreduce.runner.calls.call import Call
from mapreduce.runner.calls.outcome import Outcome
from mapreduce.runner.slices.keeper import Keeper
from mapreduce.runner.slices.packing import unpack_outcome

_REGIONS = 16
_ANYWHERE = _REGIONS
"""For records that were drawn across regions."""


class SampledCalls:
    def __init__(self, slices: KeptSlices, plan: StagePlan) -> None:
        self.slices, self._plan = slices, plan

    @cached_property
    def _starts(self) -> list[int]:
        return [0, *accumulate(file.size for file in self._plan.files)]

    def regions(self, piece: Piece) -> range:
        start, size = self._starts[piece.file], self._starts[-1] // _REGIONS + 1
        return range((start + piece.start) // size, (start + piece.end) // size + 1)

    def of_split(self, split: Split) -> Outcomes:
        if not self.slices.has_unread:
            return {}
        regions = {region for piece in split.pieces for region in self.regions(piece)}
        return self.slices.read_under(regions | {_ANYWHERE})


class SamplingKeeper(Keeper):
    def __init__(
        self, slices: KeptSlices, sampled: SampledCalls, piece_of: Callable[[Call], Piece]
    ) -> None:
        super().__init__(slices, checks_arguments=True)
        self._sampled, self._piece_of = sampled, piece_of
        self._pieces: dict[int, Piece] = {}
        self._unshared: deque[tuple[int, bytes]] = deque()

    def check(self, call: Call) -> int:
        self._pieces[check := super().check(call)] = self._piece_of(call)
        return check

    def add(self, number: int, check: int, outcome: bytes) -> None:
        super().add(number, check, outcome)
        self._unshared.append((check, outcome))

    def write(self) -> None:
        super().write()
        by_region = defaultdict[int, Outcomes](dict)
        for check, outcome in [self._unshared.popleft() for _ in range(len(self._unshared))]:
            regions = self._sampled.regions(self._pieces[check])
            by_region[regions[0] if len(regions) == 1 else _ANYWHERE][check] = outcome
        for region, outcomes in by_region.items():
            self._sampled.slices.write(outcomes, under=region)


class SampledKeeper(Keeper):
    """For a map task whose records may have been sampled."""

    def __init__(self, slices: KeptSlices, sampled: Outcomes) -> None:
        super().__init__(slices, checks_arguments=True)
        self._sampled = sampled

    def take(self, number: int, check: int) -> Outcome | None:
        kept, data = super().take(number, check), self._sampled.pop(check, b"")
        if data and kept is None and (kept := unpack_outcome(data, is_from_store=True)):
            self.add(number, check, data)  # The cache keeps only a task's own slices.
            self.holds_costly = True
        return kept
