"""A map task's pairs in memory, gathered by sort key."""

import bisect
import io
import itertools
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from mapreduce.errors import JobError
from mapreduce.shuffle import refusals
from mapreduce.shuffle.folds import FOLDS, fold
from mapreduce.shuffle.partitioning import hash_partition
from mapreduce.shuffle.portable.fragments import WRITE_BYTES, fragment_head, read_values
from mapreduce.shuffle.portable.lines import line_hash, line_pairs, line_partition
from mapreduce.shuffle.portable.pair_journal import Journal, WriteBlock
from mapreduce.shuffle.portable.stream import Values
from mapreduce.shuffle.sort_keys import KeyOrder, decode_plain, is_plain
from mapreduce.shuffle.value_codec import INT64, decode_value, encode_value
from mapreduce.values import as_pair, check_key, iterate_result

FRAGMENT_WEIGHT = 88
"""What the compiled buffer spends on a key. It also spends half as much again on each value but
a key's first. Both buffers count the same, so that both spill at the same pair."""


@dataclass(slots=True)
class _Fragment:
    sort_key: bytes
    group_length: int
    stored_key: bytes
    arrival: int
    values: bytearray
    number: Any = None
    """A builtin's result so far, which comes before `values`."""
    journaled_as: int = 0

    def key(self) -> Any:
        return decode_value(self.stored_key) if self.stored_key else decode_plain(self.sort_key)

    def group(self) -> bytes:
        return self.sort_key[: self.group_length]

    def encoded_values(self) -> bytes:
        return (b"" if self.number is None else encode_value(self.number)) + self.values


class PairBuffer:
    """Each way of adding pairs calls `spill` whenever they weigh `room` bytes."""

    def __init__(
        self, order: KeyOrder, builtin: str | None, room: int, journal: WriteBlock | None = None
    ) -> None:
        self.pairs = 0
        self._journal = Journal(journal) if journal else None
        self._order = order
        self._folding = FOLDS[builtin] if builtin else None
        self._room = room
        self._weight = 0
        self._fragments: dict[bytes, _Fragment] = {}
        self._by_string: dict[str, _Fragment] = {}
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
            known = self._by_string.get(key) if type(key) is str else None
            fragment = known or self._fragment(key)
            if not (self._folding and self._fold_number(self._folding, fragment, value)):
                if (size := len(fragment.sort_key) + len(encoded)) > refusals.MAX_PAIR_BYTES:
                    refusals.large_pair(size)
                is_first = not fragment.values and fragment.number is None
                self._weight += len(encoded) if is_first else len(encoded) * 3 // 2
                fragment.values += encoded
            if self._journal:
                fragment.journaled_as = self._journal.add(
                    check_key(key), fragment.sort_key, fragment.journaled_as, encoded
                )
            self.pairs += 1
            if self._weight >= self._room:
                spill()

    def end_journal(self) -> None:
        if self._journal:
            self._journal.write_block()
        self._journal = None

    def combine(self, combiner: str | Callable[[Any, Any], Any], tick: Callable[[], None]) -> None:
        """Replace each key's values with what the combiner makes of them."""
        for fragment in self._fragments.values():
            if not fragment.values:
                continue
            source = read_values(io.BytesIO(fragment.encoded_values()).read)
            fragment.number, fragment.values = None, bytearray()
            if callable(combiner):
                given, values = fragment.key(), Values(source)
                for key, value in map(as_pair, iterate_result(combiner(given, values))):
                    if key is not given and self._order.sort_key(key) != fragment.sort_key:
                        refusals.changed_key(given, key)
                    fragment.values += encode_value(value)
                values.expire()
            else:
                try:
                    fragment.values += encode_value(fold(combiner, source))
                except JobError as error:
                    refusals.failed_fold(fragment.key(), error)
            tick()

    def drain(
        self,
        partitions: int,
        partitioner: str | list[bytes] | Callable[[Any], int] | None,
        write: Callable[[int, bytes], None],
    ) -> None:
        """Write one section for each partition that has fragments, and forget them."""
        partitioned: dict[int, list[_Fragment]] = {}
        for fragment in self._fragments.values():
            if not fragment.values and fragment.number is None:
                continue
            if partitioner is None:
                partition = hash_partition(fragment.group(), partitions)
            elif isinstance(partitioner, str):
                partition = line_partition(line_hash(fragment.key(), 1), partitions)
            elif callable(partitioner):
                partition = partitioner(self._group_of(fragment))
            else:
                partition = bisect.bisect_right(partitioner, fragment.group())
            partitioned.setdefault(partition, []).append(fragment)
        self._fragments, self._by_string, self._weight = {}, {}, 0
        for partition in sorted(partitioned):
            self._write_section(partition, partitioned.pop(partition), write)

    def _fragment(self, key: Any) -> _Fragment:
        key = check_key(key)
        sort_key, group_length = self._order.encode(key)
        fragment = self._fragments.get(sort_key)
        if fragment is None:
            stored_key = b"" if is_plain(key) else encode_value(key)
            fragment = _Fragment(sort_key, group_length, stored_key, self.pairs, bytearray())
            self._fragments[sort_key] = fragment
            self._weight += FRAGMENT_WEIGHT + len(sort_key) + len(stored_key)
            self._first_bytes.add(sort_key[0])
        elif type(key) is str:
            self._by_string[key] = fragment
        return fragment

    @staticmethod
    def _fold_number(folding: Callable[[Any, Any], Any], fragment: _Fragment, value: Any) -> bool:
        """Fold in place while a key's values are all floats, or all fit a machine's ints."""
        kind = type(value)
        if fragment.values or not (kind is float or (kind is int and value in INT64)):
            return False
        if fragment.number is not None:
            if type(fragment.number) is not kind:
                return False
            value = folding(fragment.number, value)
            if kind is int and value not in INT64:
                return False
        fragment.number = value
        return True

    def _group_of(self, fragment: _Fragment) -> Any:
        return fragment.key()[: self._order.group_by] if self._order.group_by else fragment.key()

    def _write_section(
        self, partition: int, fragments: list[_Fragment], write: Callable[[int, bytes], None]
    ) -> None:
        fragments.sort(key=lambda fragment: fragment.sort_key)
        section = bytearray()
        for _, members in itertools.groupby(fragments, _Fragment.group):
            group = list(members)
            first = min(group, key=lambda each: each.arrival) if len(group) > 1 else group[0]
            stored_key = first.stored_key
            if stored_key and self._order.group_by:
                stored_key = encode_value(self._group_of(first))
            for each in group:
                values = each.encoded_values()
                section += fragment_head(each.sort_key, each.group_length, stored_key, len(values))
                section += values
                stored_key = b""
                if len(section) >= WRITE_BYTES:
                    write(partition, bytes(section))
                    section.clear()
        if section:
            write(partition, bytes(section))


def free_spare_arena() -> None:
    """A compiled buffer leaves its memory for the next one, until this is called."""
