"""A map task's pairs in memory, gathered by sort key."""

import bisect
import io
import itertools
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from mapreduce.errors import JobError
from mapreduce.shuffle import refusals
from mapreduce.shuffle.folds import STEPS, fold
from mapreduce.shuffle.keys import KeyOrder, decode_plain, is_plain
from mapreduce.shuffle.partitioning import hash_partition
from mapreduce.shuffle.portable.entries import WRITE_BYTES, entry_head, read_values
from mapreduce.shuffle.portable.lines import line_hash, line_pairs, line_partition
from mapreduce.shuffle.portable.pair_log import Log, WriteBlock
from mapreduce.shuffle.portable.stream import Values
from mapreduce.shuffle.value_codec import INT64, decode_value, encode_value
from mapreduce.values import as_pair, check_key, iterate_result

ENTRY_WEIGHT = 88
"""What the compiled buffer spends on a key. It also spends half as much again on each value but
a key's first. Both buffers count the same, so that both spill at the same pair."""


@dataclass(slots=True)
class _Entry:
    sort_key: bytes
    group_length: int
    stored_key: bytes
    arrival: int
    values: bytearray
    number: Any = None
    """A builtin's result so far, which comes before `values`."""
    logged_as: int = 0

    def key(self) -> Any:
        return decode_value(self.stored_key) if self.stored_key else decode_plain(self.sort_key)

    def group(self) -> bytes:
        return self.sort_key[: self.group_length]

    def encoded_values(self) -> bytes:
        return (b"" if self.number is None else encode_value(self.number)) + self.values


class PairBuffer:
    """Each way of adding pairs calls `spill` whenever they weigh `room` bytes."""

    def __init__(
        self, order: KeyOrder, builtin: str | None, room: int, log: WriteBlock | None = None
    ) -> None:
        self.pairs = 0
        self._log = Log(log) if log else None
        self._order = order
        self._step = STEPS[builtin] if builtin else None
        self._room = room
        self._weight = 0
        self._entries: dict[bytes, _Entry] = {}
        self._by_string: dict[str, _Entry] = {}
        self._first_bytes: set[int] = set()

    def first_bytes(self) -> bytes:
        """The bytes that sort keys have begun with, which tell their types."""
        return bytes(self._first_bytes)

    def map_block(
        self,
        mapper: Callable[[Any, Any], Any],
        keys: Iterable[Any],
        values: Iterable[Any],
        spill: Callable[[], None],
    ) -> None:
        for key, value in zip(keys, values, strict=False):
            self.add_pairs(mapper(key, value), spill)

    def add_columns(self, keys: Any, values: Any, spill: Callable[[], None]) -> None:
        self.add_pairs(zip(keys, values, strict=True), spill)

    def add_lines(
        self, data: bytes, separator: bytes, key_fields: int, spill: Callable[[], None]
    ) -> None:
        self.add_pairs(line_pairs(data, separator, key_fields), spill)

    def add_pairs(self, pairs: Iterable[Any] | None, spill: Callable[[], None]) -> None:
        for item in iterate_result(pairs):
            key, value = item if type(item) is tuple and len(item) == 2 else as_pair(item)
            encoded = encode_value(value)
            entry = (self._by_string.get(key) if type(key) is str else None) or self._entry(key)
            if not (self._step and self._fold_number(self._step, entry, value)):
                if (size := len(entry.sort_key) + len(encoded)) > refusals.MAX_PAIR_BYTES:
                    refusals.large_pair(size)
                is_first = not entry.values and entry.number is None
                self._weight += len(encoded) if is_first else len(encoded) * 3 // 2
                entry.values += encoded
            if self._log:
                entry.logged_as = self._log.add(
                    check_key(key), entry.sort_key, entry.logged_as, encoded
                )
            self.pairs += 1
            if self._weight >= self._room:
                spill()

    def end_log(self) -> None:
        if self._log:
            self._log.write_block()
        self._log = None

    def combine(self, combiner: str | Callable[[Any, Any], Any], tick: Callable[[], None]) -> None:
        """Replace each key's values with what the combiner makes of them."""
        for entry in self._entries.values():
            if not entry.values:
                continue
            source = read_values(io.BytesIO(entry.encoded_values()).read)
            entry.number, entry.values = None, bytearray()
            if callable(combiner):
                given, values = entry.key(), Values(source)
                for key, value in map(as_pair, iterate_result(combiner(given, values))):
                    if key is not given and self._order.sort_key(key) != entry.sort_key:
                        refusals.changed_key(given, key)
                    entry.values += encode_value(value)
                values.expire()
            else:
                try:
                    entry.values += encode_value(fold(combiner, source))
                except JobError as error:
                    refusals.failed_fold(entry.key(), error)
            tick()

    def drain(
        self,
        partitions: int,
        partitioner: str | list[bytes] | Callable[[Any], int] | None,
        write: Callable[[int, bytes], None],
    ) -> None:
        """Write one run for each partition that has entries, and forget them."""
        partitioned: dict[int, list[_Entry]] = {}
        for entry in self._entries.values():
            if not entry.values and entry.number is None:
                continue
            if partitioner is None:
                partition = hash_partition(entry.group(), partitions)
            elif isinstance(partitioner, str):
                partition = line_partition(line_hash(entry.key(), 1), partitions)
            elif callable(partitioner):
                partition = partitioner(self._group_of(entry))
            else:
                partition = bisect.bisect_right(partitioner, entry.group())
            partitioned.setdefault(partition, []).append(entry)
        self._entries, self._by_string, self._weight = {}, {}, 0
        for partition in sorted(partitioned):
            self._write_run(partition, partitioned.pop(partition), write)

    def _entry(self, key: Any) -> _Entry:
        key = check_key(key)
        sort_key, group_length = self._order.encode(key)
        entry = self._entries.get(sort_key)
        if entry is None:
            stored_key = b"" if is_plain(key) else encode_value(key)
            entry = _Entry(sort_key, group_length, stored_key, self.pairs, bytearray())
            self._entries[sort_key] = entry
            self._weight += ENTRY_WEIGHT + len(sort_key) + len(stored_key)
            self._first_bytes.add(sort_key[0])
        elif type(key) is str:
            self._by_string[key] = entry
        return entry

    @staticmethod
    def _fold_number(step: Callable[[Any, Any], Any], entry: _Entry, value: Any) -> bool:
        """Fold in place while a key's values are all floats, or all fit a machine's ints."""
        kind = type(value)
        if entry.values or not (kind is float or (kind is int and value in INT64)):
            return False
        if entry.number is not None:
            if type(entry.number) is not kind:
                return False
            value = step(entry.number, value)
            if kind is int and value not in INT64:
                return False
        entry.number = value
        return True

    def _group_of(self, entry: _Entry) -> Any:
        return entry.key()[: self._order.group_by] if self._order.group_by else entry.key()

    def _write_run(
        self, partition: int, entries: list[_Entry], write: Callable[[int, bytes], None]
    ) -> None:
        entries.sort(key=lambda entry: entry.sort_key)
        run = bytearray()
        for _, members in itertools.groupby(entries, _Entry.group):
            group = list(members)
            first = min(group, key=lambda entry: entry.arrival) if len(group) > 1 else group[0]
            stored_key = first.stored_key
            if stored_key and self._order.group_by:
                stored_key = encode_value(self._group_of(first))
            for entry in group:
                values = entry.encoded_values()
                run += entry_head(entry.sort_key, entry.group_length, stored_key, len(values))
                run += values
                stored_key = b""
                if len(run) >= WRITE_BYTES:
                    write(partition, bytes(run))
                    run.clear()
        if run:
            write(partition, bytes(run))
