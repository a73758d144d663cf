"""A whole stage in the cache: reusing it without a task, or saying why it must run."""

from contextlib import suppress

from msgspec.structs import replace

from mapreduce.cache.entries import LastRun, PartEntry, StageEntry, StageResult
from mapreduce.cache.entry_keys import EntryKeys
from mapreduce.cache.folder import DamagedEntryError, JobCache
from mapreduce.cache.kept_parts import PartRestorer, files_digest, files_of
from mapreduce.cache.sweeping import sweep_if_due
from mapreduce.output.opening import output_folder
from mapreduce.output.seal import seal
from mapreduce.output.stage_files import FAILURES, StageFiles
from mapreduce.output.winners import Winners
from mapreduce.protocol.plan import InputFile
from mapreduce.protocol.work import AttemptId, Seal, Success
from mapreduce.spec.base import to_seconds
from mapreduce.storage.commit.committer import new_token
from mapreduce.storage.commit.stored_files import Receipt, Receipts
from mapreduce.task_context import TaskContext
from mapreduce.usercode.fingerprint import UNSEEN, changed_aspect, difference, of_calls

MOST_RESTORED_BYTES = 1 << 30
"""One worker restores a whole stage. A larger one is left to its tasks, which share the copying."""


class CachedStage:
    """`context.plan` needs no splits yet."""

    def __init__(
        self, cache: JobCache, context: TaskContext, inputs: list[list[InputFile]]
    ) -> None:
        self.cache, self._context, self._keys = cache, context, EntryKeys(context)
        self._now = self._keys.last_run(inputs)
        self.key = self._keys.stage(self._now)
        entry = cache.about(self.key, StageEntry)
        self._kept = entry.result if entry else None
        self._uses = entry.uses if entry else []
        self._last = {key: cache.about(key, LastRun) for key in self._keys.last_run_keys()}

    @property
    def result(self) -> StageResult | None:
        kept = self._kept
        is_good = kept and self._keys.holds(kept.totals, kept.skipping)
        return kept if is_good and not self._read_otherwise else None

    @property
    def _read_otherwise(self) -> bool:
        """Its tasks may still be reused, since each entry says just what was read."""
        kept = self._kept
        has_read = kept and kept.totals.counts and kept.totals.counts.unseen_reads
        return bool(kept and has_read and kept.unseen != self._keys.unseen())

    def reason(self, *, with_input: bool = True) -> str:
        """Why any of the stage's tasks would have to run."""
        last, now = next(filter(None, self._last.values()), None), self._now
        if last is None:
            return "the cache has no earlier run of it"
        code = difference(last.code, now.code, output=True)
        if not with_input:
            return code or ""
        has_same_mapper = of_calls(last.code.map) == of_calls(now.code.map)
        read = changed_aspect([(last.inputs, now.inputs)]) if has_same_mapper else None
        if read or code:
            return ", and ".join(filter(None, (read, code)))
        if self._read_otherwise:
            return f"{UNSEEN} changed"
        if self._kept and not self.result:
            return "it skipped records under other settings"
        return "its last run did not finish, or entries have been lost since"

    def restore(self) -> str | None:
        """Stage every part, and give the name of the file that has their receipts."""
        context, result = self._context, self.result
        if result is None or result.size > MOST_RESTORED_BYTES:
            return None
        output = output_folder(context)
        files, missing = StageFiles(output, context.plan.stage), list[str]()

        def restore_part(index: int) -> Receipt:
            key, digest = result.parts[index]
            found = None if missing else self.cache.read(key, PartEntry)
            if found and files_digest(found[0].receipt) == digest:
                context.warnings.update(found[0].success.warnings)
                with suppress(DamagedEntryError):
                    restorer = PartRestorer(context, files, index, len(result.parts))
                    return restorer.restore(found[0].receipt, found[1])
            missing.append(key)
            return Receipt()

        slower = output.store if output.store.has_slow_requests else self.cache.store
        receipts = list(slower.each(restore_part, range(len(result.parts))))
        if missing:
            files.discard()
            return None
        name = f"receipts-{new_token()}"
        files.leave_receipt(f"{output.stage_folder(context.plan.stage)}/{name}", Receipts(receipts))
        return name

    def note_use(self, keys: list[str]) -> None:
        context, uses = self._context, sorted({*keys, *self._last, *self._uses})
        step = context.spec.step_names()[context.plan.step]
        self.cache.write(self.key, StageEntry(context.settings.job.name, step, uses, self._kept))
        for key, last in self._last.items():
            if last != self._now:
                self.cache.write(key, self._now)


def seal_with_cache(attempt: AttemptId, work: Seal, context: TaskContext) -> Success:
    assert context.spec.cache is not None
    cache, plan = JobCache.of(context), context.plan
    if cache and plan.cache_key and not plan.restored_receipts:
        # A seal that is repeated may find the receipts gone, and says so itself if that matters.
        with suppress(*FAILURES):
            _keep_result(cache, Winners(attempt.stage, work, context), work)
    success = seal(attempt, work, context)
    if cache and work.last:
        # What stops this has stopped the job's own entries too, with a warning.
        with suppress(*FAILURES):
            sweep_if_due(cache, to_seconds(context.spec.cache.keep_for))
    return success


def _keep_result(cache: JobCache, winners: Winners, work: Seal) -> None:
    context, receipts = winners.context, winners.receipts()
    entry = cache.about(context.plan.cache_key, StageEntry)
    if entry is None or not all(receipt.cache_key for receipt in receipts):
        return
    keys = EntryKeys(context)
    result = StageResult(
        totals=Success(work.counts, work.counters),
        skipping=keys.skipping(),
        parts=[(receipt.cache_key, files_digest(receipt)) for receipt in receipts],
        size=sum(file.size for receipt in receipts for file in files_of(receipt)),
        pairs=[receipt.pairs for receipt in receipts if receipt.pairs],
        known_columns=winners.known_columns(receipts),
        unseen=keys.unseen(),
    )
    uses = sorted({*entry.uses, *(key for key, _ in result.parts)})
    cache.write(context.plan.cache_key, replace(entry, uses=uses, result=result))
