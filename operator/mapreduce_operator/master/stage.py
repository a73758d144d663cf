"""One round of one step: its map tasks, its reduce tasks, and what ties them together.

A map task that runs twice may give different output. Each reducer therefore reports the sum of the
digests of what it read, and all winning reducers must have the same sum.
"""

from array import array

from mapreduce.protocol.bundles import Bundle
from mapreduce.protocol.work import StageOutline, TaskKind
from mapreduce_operator.master.counters import Totals, total_of
from mapreduce_operator.master.task_table import TaskTable


class Stage:
    def __init__(self, number: int, outline: StageOutline) -> None:
        replicas = [outline.replica_sets[index] for index in outline.split_replicas]
        self.split_bytes = outline.split_bytes
        self.planned_bytes = sum(outline.split_bytes)
        self.maps = TaskTable(number, TaskKind.MAP, len(replicas), replicas)
        self.reduces = TaskTable(number, TaskKind.REDUCE, outline.partitions)
        self.counter_is_unknown = outline.counter_is_unknown
        self.not_reused = outline.not_reused
        self.map_pass = outline.map_pass
        self.reduced_digest = 0
        """What every completed reduce task read."""
        self.last_skipped = ""
        self.key_types: dict[int, set[str]] = {}
        self.bundles: dict[str, Bundle] = {}
        self.bundle_of: dict[int, Bundle] = {}
        """For each map task whose output the store holds, in place of its winner."""
        self.bytes_by_node: dict[str, int] = {}
        for size, replica_set in zip(outline.split_bytes, replicas, strict=True):
            for node in replica_set.nodes:
                self.bytes_by_node[node] = self.bytes_by_node.get(node, 0) + size
        self._digests = array("Q", [0]) * len(replicas)
        self._served = bytearray(len(replicas))
        self._served_count = self._served_digest = 0

    @property
    def shuffles(self) -> bool:
        return self.reduces.total > 0

    @property
    def serves_maps(self) -> bool:
        """Whether map tasks leave output with their workers for reduce tasks to fetch."""
        return self.shuffles and self.map_pass != 1

    @property
    def writers(self) -> TaskTable:
        """The tasks whose output is the stage's."""
        return self.reduces if self.shuffles else self.maps

    @property
    def done(self) -> bool:
        """Reducers can finish on map output whose counters died with an earlier master."""
        return self.writers.done and 0 not in self.maps.counted

    @property
    def needs_maps(self) -> bool:
        """Lost map output is made again only if a reducer may read it or it was never counted."""
        return (
            not self.shuffles
            or self.reduces.idle > 0
            or any(attempt.fetching for attempt in self.reduces.attempts())
            or 0 in self.maps.counted
        )

    @property
    def totals(self) -> Totals:
        return total_of(self.maps.totals, self.reduces.totals)

    def begin_second_pass(self) -> None:
        """The map tasks run again to cut their output. They stay counted."""
        self.map_pass = 2
        self.maps.timings.clear()
        for index in range(self.maps.total):
            self.maps.make_idle(index)

    def serve(self, index: int, digest: int) -> None:
        self._forget(index)
        self._digests[index], self._served[index] = digest, 1
        self._served_count += 1
        self._served_digest += digest

    def add_bundle(self, bundle: Bundle) -> None:
        self.bundles[bundle.name] = bundle
        self.bundle_of.update(dict.fromkeys(bundle.maps, bundle))

    def lose_bundle(self, name: str) -> None:
        for index in self.bundles.pop(name).maps:
            del self.bundle_of[index]
            self.lose_output(index)

    def digest_of(self, bundle: Bundle) -> int:
        return sum(self._digests[index] for index in bundle.maps) % 2**64

    def lose_output(self, index: int) -> None:
        self._forget(index)
        self.maps.make_idle(index)

    def _forget(self, index: int) -> None:
        if self._served[index]:
            self._served[index] = 0
            self._served_count -= 1
            self._served_digest -= self._digests[index]

    def agrees(self, digest: int) -> bool:
        return self.reduces.completed == 0 or digest == self.reduced_digest

    def is_current(self, digest: int) -> bool:
        """Whether a reducer that started now would read the same."""
        return self._served_count == self.maps.total and digest == self._served_digest % 2**64

    def reopen_reduces(self) -> None:
        """They read map output that no longer exists, so what they counted goes too."""
        for index, winner in enumerate(self.reduces.winners):
            if winner is not None:
                self.reduces.make_idle(index)
        self.reduces.counted = bytearray(self.reduces.total)
        self.reduces.totals = Totals()

    def skipped_everything(self) -> str | None:
        """Describe map or reduce tasks in which the user's function never once succeeded."""
        if not self.maps.total:
            return None
        sources = {f" from inputs[{n}]": totals for n, totals in sorted(self.maps.by_input.items())}
        for source, totals in (sources or {"": self.maps.totals}).items():
            maps = totals.counts
            if 0 < maps.skipped_records >= maps.input_records + maps.unreadable_records:
                return f"every record that it read{source} ({maps.skipped_records})"
        reduces = self.reduces.totals.counts
        if 0 < reduces.skipped_records >= reduces.reduce_groups:
            return f"every key that it reduced ({reduces.skipped_records})"
        return None

    def unmatched_keys(self) -> str | None:
        """Describe inputs whose keys can never be equal, which is usually a join gone wrong."""
        if self._served_count < self.maps.total:
            return None  # A map task that has yet to report may have keys of another type.
        seen = {index: kinds for index, kinds in self.key_types.items() if kinds}
        for index, kinds in sorted(seen.items()):
            others = set().union(*(seen[other] for other in seen if other != index))
            if others and not kinds & others:
                return (
                    f"the keys of inputs[{index}] ({', '.join(sorted(kinds))}) never meet "
                    f"those of the other inputs ({', '.join(sorted(others))})"
                )
        return None
