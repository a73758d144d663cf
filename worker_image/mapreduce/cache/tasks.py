"""Map and reduce tasks that look in the cache first, and add to it what they had to work out."""

import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import IO, TypeVar

from msgspec.structs import replace

from mapreduce.cache.entries import MapEntry, PairsEntry, PartEntry
from mapreduce.cache.entry_keys import EntryKeys, key_of
from mapreduce.cache.folder import CHUNK_BYTES, DamagedEntryError, JobCache
from mapreduce.cache.kept_parts import PartRestorer, files_of, read_file
from mapreduce.output.copied_draft import copies_folder
from mapreduce.output.opening import output_folder
from mapreduce.output.stage_files import StageFiles
from mapreduce.protocol.intermediates import MapOutput, ReduceInput, TaskOutput
from mapreduce.protocol.known_columns import yielded_in
from mapreduce.protocol.work import Assignment, Counts, Success, TaskKind
from mapreduce.runner.bad_records.skipped import is_same_with_room, room_for_records
from mapreduce.shuffle.pair_journal import PairJournal
from mapreduce.shuffle.repartitioning import repartitioned
from mapreduce.storage.commit.committer import load
from mapreduce.storage.commit.stored_files import Receipt
from mapreduce.task_context import TaskContext
from mapreduce.tasks.choose_runner import runner_for
from mapreduce.tasks.map_task import run_map, run_map_from_journal
from mapreduce.tasks.reduce_task import run_reduce
from mapreduce.tasks.reporting import numbered
from mapreduce.usercode import unseen_reads
from mapreduce.usercode.calling import user_code

Kept = TypeVar("Kept", MapEntry, PairsEntry, PartEntry)
_Shuffled = tuple[Success, MapOutput, unseen_reads.Digests]


def run_with_cache(
    assignment: Assignment, context: TaskContext, fetched: ReduceInput | None
) -> TaskOutput:
    cache = JobCache.of(context) if context.plan.cache_key else None
    if cache is None:
        return _work_out(assignment, context, fetched)
    task = _CachedTask(assignment, context, fetched, cache)
    return task.shuffled() if context.plan.partitions and not fetched else (task.written(), None)


def _work_out(
    assignment: Assignment,
    context: TaskContext,
    fetched: ReduceInput | None,
    journal: PairJournal | None = None,
) -> TaskOutput:
    began = time.monotonic()
    success, output = (
        (run_reduce(assignment, context, fetched), None)
        if fetched
        else run_map(assignment, context, journal)
    )
    counts = replace(
        success.counts or Counts(),
        maps_run=int(not fetched),
        reduces_run=int(bool(fetched)),
        spent_milliseconds=round(1000 * (time.monotonic() - began)),
    )
    return replace(success, counts=counts, warnings=sorted(context.warnings)[:8]), output


def as_reused(success: Success) -> Success:
    """Of one task, or of a whole stage."""
    was = success.counts or Counts()
    counts = replace(
        was,
        maps_run=0,
        reduces_run=0,
        spent_milliseconds=0,
        maps_reused=was.maps_reused + was.maps_run,
        reduces_reused=was.reduces_reused + was.reduces_run,
        saved_milliseconds=was.saved_milliseconds + was.spent_milliseconds,
    )
    return replace(success, counts=counts)


class _CachedTask:
    def __init__(
        self,
        assignment: Assignment,
        context: TaskContext,
        fetched: ReduceInput | None,
        cache: JobCache,
    ) -> None:
        self._assignment, self._context, self._fetched = assignment, context, fetched
        self._cache, self._plan, self._attempt = cache, context.plan, assignment.attempt
        keys, index = EntryKeys(context), assignment.attempt.index
        self._keys = keys
        self._key = keys.reduce_task(index, fetched) if fetched else keys.map_task(index).task
        is_map = self._attempt.kind is TaskKind.MAP
        self._room = room_for_records(len(self._plan.splits))
        self._split = self._plan.splits[index] if is_map else None
        self._skipping = keys.skipping(self._split)

    def _as_now(self, read: Iterable[str]) -> unseen_reads.Digests:
        return self._keys.as_now(read, self._attempt.kind, self._attempt.index)

    def _find(self, key: str, kind: type[Kept]) -> tuple[Kept, Iterator[bytes]] | None:
        found = self._cache.read(key, kind)
        if not (found and self._keys.holds(found[0].success, found[0].skipping, self._split)):
            return None
        return found if found[0].read == self._as_now(found[0].read) else None

    def _has_same_list(self, kept: MapEntry | PairsEntry, skipped: bytes) -> bool:
        return is_same_with_room(skipped, kept.skipped_room, self._room)

    def shuffled(self) -> tuple[Success, MapOutput]:
        plan, folder = self._plan, self._context.attempt_folder
        partitioning = key_of(plan.partitions, plan.boundaries)
        folder.mkdir(parents=True, exist_ok=True)
        found = self._find(self._key, MapEntry)
        if found and self._has_same_list(found[0], found[0].output.skipped):
            with suppress(DamagedEntryError):
                return self._restore_shuffled(*found, partitioning)
        key = self._keys.map_task(self._attempt.index).pairs
        began, replayed = time.monotonic(), self._replay(key)
        success, output, read = replayed or self._map(key)
        self._keep_shuffled(
            MapEntry(success, self._skipping, self._room, output, partitioning, read)
        )
        if not replayed:
            return success, output
        success = self._reused(success, output.digest)
        if counts := success.counts:
            # Replaying a cheap mapper's pairs takes about as long as calling it.
            counts.spent_milliseconds = spent = round(1000 * (time.monotonic() - began))
            counts.saved_milliseconds = max(0, counts.saved_milliseconds - spent)
        return success, output

    def _journal_file(self) -> IO[bytes]:
        return tempfile.SpooledTemporaryFile(CHUNK_BYTES, dir=str(self._context.attempt_folder))

    def _map(self, key: str) -> _Shuffled:
        context = self._context
        with self._journal_file() as file:
            journal = PairJournal(file) if self._keys.keeps_pairs(self._attempt.index) else None
            success, output = _work_out(self._assignment, context, None, journal)
            assert output is not None
            read = self._as_now(unseen_reads.so_far())
            if journal:
                journaled, columns = (
                    replace(success, counters=journal.counters),
                    context.yielded.columns,
                )
                entry = PairsEntry(
                    journaled, self._skipping, self._room, output.skipped, columns, read
                )
                file.seek(0)
                self._cache.write(key, entry, iter(partial(file.read, CHUNK_BYTES), b""))
        return success, output, read

    def _replay(self, key: str) -> _Shuffled | None:
        """Gives the mapper's kept pairs to the shuffle that the step has now."""
        context, found = self._context, self._find(key, PairsEntry)
        if not (found and self._has_same_list(kept := found[0], kept.skipped)):
            return None
        with self._journal_file() as file:
            try:
                for data in found[1]:
                    file.write(data)
            except DamagedEntryError:
                return None
            context.yielded.columns = yielded_in(self._plan.stage, kept.columns)
            success, output = run_map_from_journal(
                self._assignment, context, PairJournal(file), kept.success, kept.skipped
            )
        return success, output, self._as_now({*kept.read, *unseen_reads.so_far()})

    def _keep_shuffled(self, entry: MapEntry) -> None:
        about = replace(entry, output=replace(entry.output, path=""))
        self._cache.write(self._key, about, read_file(entry.output.path))

    def _restore_shuffled(
        self, kept: MapEntry, content: Iterator[bytes], partitioning: str
    ) -> tuple[Success, MapOutput]:
        context, folder = self._context, self._context.attempt_folder
        with (folder / "kept-output").open("wb") as file:
            file.writelines(content)
        columns = yielded_in(self._plan.stage, kept.output.columns)
        output = replace(kept.output, path=file.name, columns=columns)
        if kept.partitioning != partitioning:
            with user_code(context, self._plan, self._attempt) as functions:
                order, partitioner = runner_for(context, functions).partitioning()
                output = repartitioned(
                    output, order, self._plan.partitions, partitioner, context.progress.tick
                )
            # R seldom changes, but boundaries move with every run.
            if more := unseen_reads.so_far().keys() - kept.read.keys():
                counts = replace(kept.success.counts or Counts(), unseen_reads=len(more))
                kept = replace(kept, success=replace(kept.success, counts=counts))
            elif not self._plan.boundaries:
                self._keep_shuffled(replace(kept, output=output, partitioning=partitioning))
        return self._reused(kept.success, output.digest), output

    def _reused(self, kept: Success, digest: int) -> Success:
        if kept.input is not None:
            number = self._plan.splits[self._attempt.index].input
            key_types = {number: kept.key_types[kept.input]} if kept.key_types else {}
            kept = replace(kept, input=number, key_types=key_types)
        if kept.counts and self._attempt.kind is TaskKind.MAP:
            source = self._plan.splits[self._attempt.index].input
            kept.counts.operations = numbered(kept.counts.operations.values(), source)
        return replace(as_reused(kept), digest=digest)

    def written(self) -> Success:
        context, attempt, plan = self._context, self._attempt, self._plan
        output = output_folder(context)
        digest = self._fetched.digest if self._fetched else 0
        path = output.receipt_path(attempt.stage, attempt.index, context.settings.worker, digest)
        if found := self._find(self._key, PartEntry):
            (kept, content), files = found, StageFiles(output, attempt.stage)
            restorer = PartRestorer(
                context, files, attempt.index, plan.partitions or len(plan.splits)
            )
            try:
                receipt = restorer.restore(kept.receipt, content)
            except DamagedEntryError:
                files.discard()
            else:
                files.leave_receipt(path, receipt)
                return self._reused(kept.success, digest)
        context.cache_key = self._key
        success, _ = _work_out(self._assignment, context, self._fetched)
        # A backup that has lost may find its receipt already removed.
        if left := load(output.store, path, Receipt):
            copies = (copies_folder(context) / file.token for file in files_of(left))
            data = (piece for copy in copies for piece in read_file(copy))
            read = self._as_now(unseen_reads.so_far())
            self._cache.write(self._key, PartEntry(success, self._skipping, left, read), data)
        return success
