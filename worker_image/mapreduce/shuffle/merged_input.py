"""One reduce task's input: its segments, verified and merged into groups."""

import itertools
import operator
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import xxhash

from mapreduce.errors import DamagedMapOutputError
from mapreduce.protocol.intermediates import Segment
from mapreduce.shuffle import loops
from mapreduce.shuffle.collecting import PairBlock
from mapreduce.shuffle.limits import Limits
from mapreduce.shuffle.portable.heaviest import HeavyGroup
from mapreduce.shuffle.sections import Section, merging
from mapreduce.shuffle.sort_keys import KeyOrder
from mapreduce.stopwatch import SHUFFLE, spent_on

_VERIFY_BYTES = 1 << 18


class MergedInput:
    """Each call of `groups` or `reduce_blocks` reads the segments from their start."""

    def __init__(
        self,
        segments: Sequence[Segment],
        order: KeyOrder,
        folder: Path,
        tick: Callable[[], None] = lambda: None,
        limits: Limits | None = None,
    ) -> None:
        self.order = order
        self._segments = [segment for segment in segments if segment.length]
        self._folder = folder
        self._tick = tick
        self._limits = limits or Limits.from_environment()
        self._merge = loops.Merge([], 1)
        self._blocks = loops.Blocks("identity", (), None, 1)

    @property
    def current_key(self) -> Any:
        return self._merge.current_key

    @property
    def group_count(self) -> int:
        """The groups begun so far."""
        return self._merge.group_count

    def how_far(self) -> tuple[int, float]:
        """A number that changes as values are read or pairs yielded, and the fraction read."""
        merge = self._merge
        fraction = merge.bytes_done / merge.bytes_total if merge.bytes_total else 0.0
        return merge.bytes_done + merge.values_read + self._blocks.pairs, fraction

    def heaviest(self) -> list[HeavyGroup]:
        return self._merge.heaviest()

    def origins(self) -> bytes:
        """For each pair of the latest block, the number of the group that gave it, as an int64."""
        return self._blocks.origins()

    def groups(self) -> Iterator[tuple[Any, Iterator[Any]]]:
        with self.open_groups() as merge:
            yield from merge

    def reduce_blocks(self, reducer: str | Callable[[Any, Any], Any]) -> Iterator[PairBlock]:
        with self.open_groups() as merge:
            yield from self.reduce_groups(reducer, merge)

    def reduce_groups(
        self, reducer: str | Callable[[Any, Any], Any], groups: Iterator[tuple[Any, Any]]
    ) -> Iterator[PairBlock]:
        self._blocks = loops.Blocks(reducer, groups, None, self._limits.block_bytes)
        return self._blocks

    def copy_blocks(self, write_text: Callable[[bytes, int], None]) -> Iterator[PairBlock]:
        """The identity's blocks, after its first pairs have gone to `write_text` as lines."""
        with self.open_groups() as merge:
            while (text := merge.next_text(self._limits.block_bytes // 4 + 1))[1]:
                write_text(*text)
            yield from self.reduce_groups("identity", merge)

    def lines(self, joint: bytes) -> Iterator[bytes]:
        """Pairs of bytes as blocks of lines, with `joint` after each key."""
        with self.open_groups() as merge:
            while lines := merge.next_lines(joint, self._limits.block_bytes // 4 + 1):
                yield lines

    @contextmanager
    def open_groups(self) -> Iterator[loops.Merge]:
        self._verify()
        sections = [
            Section(segment.path, segment.offset, segment.length) for segment in self._segments
        ]
        with ExitStack() as opened:
            # Too many sections are first merged into fewer.
            merge = merging(sections, self._folder, self._limits, self._tick)
            self._merge = spent_on(SHUFFLE)(lambda: opened.enter_context(merge))()
            yield self._merge

    @spent_on(SHUFFLE)
    def _verify(self) -> None:
        """Check every segment first, so that no damaged byte is ever decoded."""
        for path, in_file in itertools.groupby(self._segments, operator.attrgetter("path")):
            segments = list(in_file)
            try:
                with open(path, "rb", buffering=0) as file:
                    for segment in segments:
                        if self._checksum(file.fileno(), segment) != segment.checksum:
                            raise DamagedMapOutputError(segment.map_index)
            except FileNotFoundError:
                raise DamagedMapOutputError(segments[0].map_index) from None

    def _checksum(self, descriptor: int, segment: Segment) -> int:
        checksum = xxhash.xxh3_64()
        end = segment.offset + segment.length
        for offset in range(segment.offset, end, _VERIFY_BYTES):
            checksum.update(os.pread(descriptor, min(_VERIFY_BYTES, end - offset), offset))
            self._tick()
        return checksum.intdigest()
