"""One map task's output: pairs are buffered, combined, sorted, spilled and merged into one file."""

import contextlib
import functools
import heapq
import itertools
import operator
import struct
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import xxhash

from mapreduce import counting
from mapreduce.protocol.intermediates import MapOutput
from mapreduce.shuffle import loops
from mapreduce.shuffle.columns import column_blocks
from mapreduce.shuffle.limits import Limits
from mapreduce.shuffle.partitioning import checked_partitioner
from mapreduce.shuffle.portable.pair_journal import WriteBlock
from mapreduce.shuffle.sections import Section, merging
from mapreduce.shuffle.segment_file import INDEX_ROW, SegmentWriter
from mapreduce.shuffle.sort_keys import KeyOrder, type_name
from mapreduce.stopwatch import FUNCTION, SHUFFLE, spent_on

Partitioning = str | list[bytes] | Callable[[Any, int], Any] | None

_EMPTY_CHECKSUM = xxhash.xxh3_64_intdigest(b"")


class MapOutputWriter:
    def __init__(
        self,
        folder: Path,
        order: KeyOrder,
        partitions: int,
        partitioner: Partitioning = None,
        combiner: str | Callable[[Any, Any], Any] | None = None,
        tick: Callable[[], None] = lambda: None,
        limits: Limits | None = None,
        journal: WriteBlock | None = None,
    ) -> None:
        self._folder = folder
        self._partitions = partitions
        self._partitioner = (
            checked_partitioner(partitioner, partitions) if callable(partitioner) else partitioner
        )
        self._combiner = combiner
        self._tick = tick
        self._limits = limits or Limits.from_environment()
        self._spill_path = folder / "spills"
        self._spills: list[bytearray] = []
        self._counted: dict[str, int] = {}
        """By the combiner and the partitioner. Until the end, the counters are the mapper's."""
        # While a function combines, a key's values are held twice, and its results beside them.
        room = self._limits.spill_bytes // (3 if callable(combiner) else 1)
        builtin = combiner if isinstance(combiner, str) else None
        self._buffer = loops.PairBuffer(order, builtin, room, journal)

    @property
    def pairs(self) -> int:
        return self._buffer.pairs

    @property
    def key_types(self) -> set[str]:
        return set(map(type_name, self._buffer.first_bytes()))

    def map_block(
        self, mapper: Callable[[Any, Any], Any], keys: Iterable[Any], values: Iterable[Any]
    ) -> None:
        self._buffer.map_block(mapper, keys, values, self._spill)

    def add_pairs(self, pairs: Iterable[Any] | None) -> None:
        self._buffer.add_pairs(pairs, self._spill)

    @spent_on(SHUFFLE)
    def add_columns(self, keys: Any, values: Any) -> None:
        """Add pairs from two lists or Arrow arrays of one length."""
        for key_block, value_block in column_blocks(keys, values):
            self._buffer.add_columns(key_block, value_block, self._spill)

    @spent_on(SHUFFLE)
    def add_lines(self, data: bytes, separator: bytes, key_fields: int) -> None:
        """Add a pair of bytes for each line. Every line ends with LF."""
        self._buffer.add_lines(data, separator, key_fields, self._spill)

    @spent_on(SHUFFLE)
    def add_sections(self, sections: Mapping[int, bytearray]) -> None:
        """Add fragments that are already sorted and combined, by partition."""
        with self._spilling() as writer:
            for partition in sorted(sections):
                writer.write(partition, bytes(sections[partition]))

    def end_journal(self) -> None:
        self._buffer.end_journal()

    @spent_on(SHUFFLE)
    def finish(self, last_pairs: Callable[[], Iterable[Any] | None] | None = None) -> MapOutput:
        """Write the file. `last_pairs`, a combiner's `close`, is called after it has last run."""
        self._combine()
        if last_pairs is not None:
            if callable(self._combiner):
                self._combiner = None
            self.add_pairs(last_pairs())
        if self._spills:
            self._write_spill()
        counting.add(self._counted)
        self._folder.mkdir(parents=True, exist_ok=True)
        path = self._folder / "map-output"
        with path.open("wb") as file:
            writer = SegmentWriter(file, self._tick)
            if self._spills:
                self._merge_spills(writer)
            else:
                self._buffer.drain(self._partitions, self._partitioner, writer.write)
            return self._indexed(path, writer.finish())

    def _combine(self) -> None:
        if self._combiner is not None:
            activity = FUNCTION if callable(self._combiner) else SHUFFLE
            spent_on(activity)(self._buffer.combine)(self._combiner, self._tick)

    @spent_on(SHUFFLE)
    def _spill(self) -> None:
        token = counting.of_call.set(self._counted)
        try:
            self._combine()
            self._write_spill()
        finally:
            counting.of_call.reset(token)

    def _write_spill(self) -> None:
        with self._spilling() as writer:
            self._buffer.drain(self._partitions, self._partitioner, writer.write)

    @contextlib.contextmanager
    def _spilling(self) -> Iterator[SegmentWriter]:
        self._folder.mkdir(parents=True, exist_ok=True)
        with self._spill_path.open("ab" if self._spills else "wb") as file:
            yield (writer := SegmentWriter(file, self._tick))
            self._spills.append(writer.finish())

    def _merge_spills(self, writer: SegmentWriter) -> None:
        path = str(self._spill_path)
        # By partition, and then by offset, which is the order of the spills.
        segments = heapq.merge(*map(INDEX_ROW.iter_unpack, self._spills))
        for partition, spilled in itertools.groupby(segments, operator.itemgetter(0)):
            sections = [Section(path, offset, length) for _, offset, length, _ in spilled]
            with merging(sections, self._folder, self._limits, self._tick) as merge:
                merge.copy_to(functools.partial(writer.write, partition))
        self._spill_path.unlink()

    def _indexed(self, path: Path, segments: bytearray) -> MapOutput:
        count = self._partitions
        lengths, checksums = [0] * count, [_EMPTY_CHECKSUM] * count
        for partition, _, length, checksum in INDEX_ROW.iter_unpack(segments):
            lengths[partition], checksums[partition] = length, checksum
        return MapOutput(
            path=str(path),
            offsets=struct.pack(f"<{count + 1}Q", 0, *itertools.accumulate(lengths)),
            checksums=struct.pack(f"<{count}Q", *checksums),
            digest=xxhash.xxh3_64_intdigest(segments),
        )


class JournalWriter(MapOutputWriter):
    """Gives pairs to a journal, and to nothing else."""

    def __init__(self, journal: WriteBlock) -> None:
        super().__init__(Path(), KeyOrder(), 1, limits=Limits(spill_bytes=8 << 20), journal=journal)

    def _write_spill(self) -> None:
        self._buffer.drain(1, [], lambda _partition, _data: None)
