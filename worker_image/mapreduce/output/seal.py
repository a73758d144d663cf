"""Ending a stage: fix which attempts' files are its output, and for the last stage commit them.

Any of this may be cut short, repeated, or run by two workers at once. So a list of files is
created exclusively before anything moves, and everyone acts on the list that got there first.
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from posixpath import dirname
from typing import Any

from mapreduce.errors import InfrastructureError, JobError
from mapreduce.formats.write.format import OutputFormat
from mapreduce.output import ownership
from mapreduce.output.empty_copy import copied_columns
from mapreduce.output.existing import SKIPPED
from mapreduce.output.opening import existing_output, output_folder, output_format
from mapreduce.output.output_folder import KEPT, OutputFolder, StageList
from mapreduce.output.parts import StageFiles, part_name
from mapreduce.output.stage_columns import known_after_stage
from mapreduce.protocol.known_columns import KnownColumn, empty_batch_of, merged
from mapreduce.protocol.plan import InputFile
from mapreduce.protocol.work import Abandon, AttemptId, Seal, Success
from mapreduce.storage import Storage
from mapreduce.storage.commit.committer import COMMIT, load
from mapreduce.storage.commit.stored_files import (
    Commit,
    Part,
    Receipt,
    SealedStage,
    StagedFile,
    encode,
)
from mapreduce.storage.store import Entry
from mapreduce.task_context import TaskContext

_FAILURES = (JobError, InfrastructureError, OSError)


def _storage(context: TaskContext) -> Storage:
    return Storage(context.settings.mounts, context.node)


def seal(attempt: AttemptId, work: Seal, context: TaskContext) -> Success:
    sealing = _Sealing(attempt.stage, work, context)
    output = sealing.output
    try:
        if not work.last:
            sealing.keep_for_later_stages()
        elif not output.is_committed():
            sealing.commit()
    except _FAILURES:
        # Another worker may have finished, and removed what this one was reading.
        if not output.is_committed():
            raise
    finally:
        with suppress(*_FAILURES):
            sealing.withdraw_if_late()
    if work.last:
        if not output.is_committed():
            raise output.claim_lost()
        ownership.give_up(output, context.spec.retry, keep_sealed=False)
    return Success()


def abandon(work: Abandon, context: TaskContext) -> Success:
    output = output_folder(context, _storage(context))
    try:
        ownership.give_up(output, context.spec.retry, keep_sealed=work.keep_sealed)
        # Asked only now, when the commit has been stopped or, on S3, perhaps finished.
        if not output.is_committed():
            return Success()
        ownership.give_up(output, context.spec.retry, keep_sealed=False)
    except _FAILURES:
        if not output.is_committed():
            raise
    return Success(committed=True)


def sealed_output(
    context: TaskContext, storage: Storage, step: int, *, before_round: int | None = None
) -> tuple[list[InputFile], list[KnownColumn]]:
    """The `pairs` files of a step's latest sealed round, in part order, and their known columns.

    A retry may plan again a round that was sealed. `before_round` keeps that round from reading
    its own output.
    """
    output = output_folder(context, storage)
    rounds = [
        listed
        for listed in output.stage_lists()
        if listed.step == step and (before_round is None or listed.round < before_round)
    ]
    sealed = output.sealed(rounds[-1]) if rounds else None
    if sealed is None:
        raise JobError(
            f"the output of the step {context.spec.step_names()[step]} is no longer in "
            f"{output.store.name(output.workspace)}: run the job afresh"
        )
    folder = output.store.name(output.stage_folder(rounds[-1].stage))
    node = context.job_plan.output_node if context.job_plan else ""
    nodes = (node,) if node else ()
    source, parts = f"step://{context.spec.step_names()[step]}", len(sealed.pairs)
    files = [
        InputFile(
            f"{folder}/{file.token}",
            file.size,
            nodes=nodes,
            label=f"{source}/{part_name(index, parts, '')}",
        )
        for index, file in enumerate(sealed.pairs)
    ]
    return files, sealed.known_columns


class _Sealing:
    def __init__(self, stage: int, work: Seal, context: TaskContext) -> None:
        self._stage, self._work, self._context = stage, work, context
        self._storage = _storage(context)
        self.output: OutputFolder = output_folder(context, self._storage)
        self._store, self._committer = self.output.store, self.output.committer
        self._folder = self.output.stage_folder(stage)
        self._fixed: StageList | None = None

    def withdraw_if_late(self) -> None:
        """Clean-up has passed, and will not come back for what this worker wrote since."""
        if self.output.claim() is not None:
            return
        if self._work.last:
            self._committer.undo(self._folder, self.output.is_committed)
        elif self._fixed:
            self._store.remove(self.output.workspace, [self._fixed.name])

    def _receipts(self) -> list[Receipt]:
        def read(task: int) -> Receipt:
            worker = self._work.winners[task]
            path = self.output.receipt_path(self._stage, task, worker, self._work.input_digest)
            receipt = load(self._store, path, Receipt)
            if receipt is None:
                raise JobError(
                    f"what {worker} wrote for task {task} was removed before the commit: "
                    f"{self._store.name(path)} is missing"
                )
            return receipt

        return self._committer.each(read, range(len(self._work.winners)))

    def _input(self, stage: int, file: StagedFile) -> InputFile:
        path = f"{self.output.stage_folder(stage)}/{file.token}"
        return InputFile(self._store.name(path), file.size)

    def _contents(self, stage: int, files: list[StagedFile]) -> Iterator[bytes]:
        for file in files:
            with self._storage.open(self._input(stage, file)) as source:
                yield from iter(lambda: source.read(1 << 20), b"")
            self._context.progress.tick()

    def keep_for_later_stages(self) -> None:
        plan = self._context.stage_plan
        assert plan is not None
        self.output.require_claim()
        listed = StageList(self._stage, plan.step, plan.round)
        if self.output.sealed(listed) is None:
            try:
                content = encode(self._list_pairs(listed))
                if self._store.put_new(f"{self.output.workspace}/{listed.name}", content):
                    self._fixed = listed
            except _FAILURES:
                if self.output.sealed(listed) is None:
                    raise
        sealed = self.output.sealed(listed)
        if sealed is None:
            raise self.output.claim_lost()
        self._committer.prune(self._folder, _tokens([*sealed.pairs, sealed.skipped]))
        self._remove_superseded(listed)

    def _list_pairs(self, listed: StageList) -> SealedStage:
        try:
            receipts = self._receipts()
        except JobError:
            # A retry that repeats only the seal: the receipts went when the list was first fixed.
            if kept := self.output.sealed(listed._replace(state=KEPT)):
                return kept
            raise
        pairs = [receipt.pairs for receipt in receipts if receipt.pairs]
        assert len(pairs) == len(receipts), "the job's last stage must be sealed as the last"
        self._committer.check(self._folder, pairs)
        skipped = [receipt.skipped for receipt in receipts if receipt.skipped]
        files = StageFiles(self.output, self._stage)
        joined = files.put(self._contents(self._stage, skipped)) if skipped else None
        job = self._context.job_plan
        fingerprint = job.fingerprints[listed.step] if job and job.fingerprints else None
        return SealedStage(pairs, joined, self._known_columns(receipts), fingerprint)

    def _known_columns(self, receipts: list[Receipt]) -> list[KnownColumn]:
        return known_after_stage(self._context, merged(*(r.yielded_columns for r in receipts)))

    def _remove_superseded(self, latest: StageList) -> None:
        """A master that resumes may still need the previous round, but none before it."""
        for listed in self.output.stage_lists():
            if listed.step != latest.step or listed.round != latest.round - 2:
                continue
            if sealed := self.output.sealed(listed):
                folder = self.output.stage_folder(listed.stage)
                self._committer.prune(folder, _tokens([sealed.skipped]))

    def commit(self) -> None:
        path = f"{self._folder}/{COMMIT}"
        self.output.require_claim()
        if (commit := load(self._store, path, Commit)) is None:
            files = StageFiles(self.output, self._stage)
            try:
                commit = self._list_parts(files)
            except _FAILURES:
                files.discard()
                # The files that are missing or in the way may be another committer's doing.
                if self._store.get(path) is None:
                    raise
            if commit is None or not self._store.put_new(path, encode(commit)):
                files.discard()
                commit = load(self._store, path, Commit)
        self.output.require_claim()
        if commit:
            self._committer.commit(self._folder, commit)

    def _list_parts(self, files: StageFiles) -> Commit:
        spec = self._context.spec.output
        gate = self._committer.open_gate(self._folder)
        receipts = self._receipts()
        parts = [part for receipt in receipts for part in receipt.parts]
        self._committer.check(self._folder, [part.file for part in parts])
        form = output_format(self._context)
        if not receipts and not spec.folder and not spec.writer:
            parts = [files.write_part(part_name(0, 1, form.extension), form, [], form.unify([]))]
        names, beside = [part.file.name for part in parts], self._side_output(receipts)
        existing = existing_output(self._context, self.output)
        old = existing.files_to_retire(names, {file.name for file in beside})
        schema = self._unified_schema(parts, form, receipts) if form.unifies else b""
        if kept := existing.kept_parts(names):
            schema = self._beside_kept(kept, form, schema)
        if form.unifies:
            parts = self._with_schema(parts, form, schema, files)
        new = [part.file for part in parts]
        for file in beside:
            if found := self._store.stat(f"{self.output.path}/{file.name}"):
                if spec.if_exists == "fail":
                    raise JobError(f"the output folder already holds {file.name}")
                old[file.name] = found.version
        new += beside + self._skipped(receipts, files)
        return Commit(gate, new, files.put([self.output.success_content()]), old)

    def _side_output(self, receipts: list[Receipt]) -> list[StagedFile]:
        files = [file for receipt in receipts for file in receipt.side_output]
        for name, count in Counter(file.name for file in files).most_common(1):
            if count > 1:
                raise JobError(
                    f"{count} tasks wrote {name} in $mapreduce_task_output_dir: "
                    "put $mapreduce_task_partition in the name"
                )
        self._committer.check(self._folder, files)
        return files

    def _unified_schema(
        self, parts: list[Part], form: OutputFormat, receipts: list[Receipt]
    ) -> bytes:
        unified = form.unify(dict.fromkeys(part.schema for part in parts))
        if parts and unified == form.unify([]):
            current = [column for column in self._known_columns(receipts) if column.is_current]
            batches = [empty_batch_of(current)] if current else copied_columns(self._context)
            empties = map(form.encode_batch, batches)
            with suppress(JobError):  # With no rows to hold, columns that clash are no fault.
                unified = form.unify(dict.fromkeys(map(form.schema_of, empties)))
        return unified

    def _beside_kept(self, kept: list[Entry], form: OutputFormat, schema: bytes) -> bytes:
        from mapreduce.formats.write.kept_columns import KeptColumns, stored_columns

        def columns(entry: Entry) -> tuple[str, Any]:
            name = self._store.name(f"{self.output.path}/{entry.path}")
            with self._storage.open(InputFile(name, entry.size, entry.version)) as source:
                return entry.path, stored_columns(source, name)

        return KeptColumns(form, dict(self._committer.each(columns, kept))).adopted_by(schema)

    def _with_schema(
        self, parts: list[Part], form: OutputFormat, unified: bytes, files: StageFiles
    ) -> list[Part]:
        schemas = {part.schema for part in parts}
        differing = {schema for schema in schemas if not form.same_columns(schema, unified)}

        def rewritten(part: Part) -> Part:
            with self._storage.open(self._input(self._stage, part.readable or part.file)) as source:
                name = part.file.name
                placed = form.in_folder(dirname(name), self._context.warnings.add)
                return files.write_part(name, placed, form.read_back(source), unified, final=True)

        return [rewritten(part) if part.schema in differing else part for part in parts]

    def _skipped(self, receipts: list[Receipt], files: StageFiles) -> list[StagedFile]:
        """One file for each stage that skipped anything."""
        plan = self._context.stage_plan
        assert plan is not None
        # A round that a retry ran again has two lists, of which the later counts.
        rounds = {(listed.step, listed.round): listed for listed in self.output.stage_lists()}
        by_stage = {
            listed.stage: [sealed.skipped]
            for place, listed in rounds.items()
            if place < (plan.step, plan.round)
            and (sealed := self.output.sealed(listed))
            and sealed.skipped
        }
        by_stage[self._stage] = [receipt.skipped for receipt in receipts if receipt.skipped]
        return [
            files.put(self._contents(stage, lists), f"{SKIPPED}/part-{stage:05d}.jsonl")
            for stage, lists in by_stage.items()
            if lists
        ]


def _tokens(files: list[StagedFile | None]) -> set[str]:
    return {file.token for file in files if file}
