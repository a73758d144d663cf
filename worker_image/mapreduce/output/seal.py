"""Ending a stage: fix which attempts' files are its output, and for the last stage commit them.

Any of this may be cut short, repeated, or run by two workers at once. So a list of files is
created exclusively before anything moves, and everyone acts on the list that got there first.
"""

from collections import Counter
from contextlib import suppress

from msgspec.structs import replace

from mapreduce.errors import JobError
from mapreduce.output import ownership
from mapreduce.output.commit_list import list_commit
from mapreduce.output.opening import output_folder
from mapreduce.output.output_folder import KEPT, SLICES, StageList
from mapreduce.output.parts import part_name
from mapreduce.output.stage_files import FAILURES, StageFiles
from mapreduce.output.winners import Winners
from mapreduce.protocol.known_columns import KnownColumn
from mapreduce.protocol.plan import InputFile
from mapreduce.protocol.work import Abandon, AttemptId, Seal, Success
from mapreduce.storage import Storage
from mapreduce.storage.commit.committer import COMMIT, load
from mapreduce.storage.commit.stored_files import Commit, PendingFile, SealedStage, encode
from mapreduce.task_context import TaskContext


def seal(attempt: AttemptId, work: Seal, context: TaskContext) -> Success:
    sealing = _Sealing(attempt.stage, work, context)
    output = sealing.output
    try:
        if not work.last:
            sealing.keep_for_later_stages()
        else:
            sealing.commit()
    except FAILURES:
        # Another worker may have finished, and removed what this one was reading.
        if not output.is_committed():
            raise
    finally:
        with suppress(*FAILURES):
            sealing.withdraw_if_late()
    if work.last:
        if not output.is_committed():
            raise output.commit_right_lost()
        ownership.give_up(output, context.spec.retry, keep_sealed=False)
    return Success()


def abandon(work: Abandon, context: TaskContext) -> Success:
    output = output_folder(context, Storage(context.settings.mounts, context.node))
    try:
        ownership.give_up(output, context.spec.retry, keep_sealed=work.keep_sealed)
        # Asked only now, when the commit has been stopped or, on S3, perhaps finished.
        if not output.is_committed():
            return Success()
        ownership.give_up(output, context.spec.retry, keep_sealed=False)
    except FAILURES:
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
    name = context.spec.step_names()[step]
    if sealed is None:
        raise JobError(
            f"the output of the step {name} is no longer in "
            f"{output.store.name(output.workspace)}: run the job afresh"
        )
    folder = output.store.name(output.stage_folder(rounds[-1].stage))
    node = context.job_plan.output_node if context.job_plan else ""
    nodes = (node,) if node else ()
    return as_input(name, folder, sealed.pairs, nodes), sealed.known_columns


def as_input(
    step: str, folder: str, pairs: list[PendingFile], nodes: tuple[str, ...] = ()
) -> list[InputFile]:
    files, seen = [], Counter[str]()
    for index, file in enumerate(pairs):
        label, path = f"step://{step}/{part_name(index, len(pairs), '')}", f"{folder}/{file.token}"
        # Equal parts are mapped apart, since a function may give each record something unique.
        seen[file.digest] += 1
        stamp = file.digest and f"{file.digest}-{seen[file.digest]}"
        files.append(InputFile(path, file.size, nodes=nodes, label=label, stamp=stamp))
    return files


class _Sealing:
    def __init__(self, stage: int, work: Seal, context: TaskContext) -> None:
        self._stage, self._work, self._context = stage, work, context
        self._winners = Winners(stage, work, context)
        self.output, self._folder = self._winners.output, self._winners.folder
        self._store, self._committer = self.output.store, self.output.committer
        self._fixed: StageList | None = None

    def withdraw_if_late(self) -> None:
        """Clean-up has passed, and will not come back for what this worker wrote since."""
        if self.output.commit_right() is not None:
            return
        if self._work.last:
            self._committer.undo(self._folder, self.output.is_committed)
        elif self._fixed:
            self._store.remove(self.output.workspace, [self._fixed.name])

    def keep_for_later_stages(self) -> None:
        plan = self._context.plan
        self.output.require_commit_right()
        listed = StageList(self._stage, plan.step, plan.round)
        if self.output.sealed(listed) is None:
            try:
                content = encode(self._list_pairs(listed))
                if self._store.put_new(f"{self.output.workspace}/{listed.name}", content):
                    self._fixed = listed
            except FAILURES:
                if self.output.sealed(listed) is None:
                    raise
        sealed = self.output.sealed(listed)
        if sealed is None:
            raise self.output.commit_right_lost()
        self._committer.prune(self._folder, _tokens([*sealed.pairs, sealed.skipped]))
        self._remove_superseded(listed)
        if plan.passes:
            self._store.remove(f"{self.output.temporary}/{SLICES}", [plan.passes.folder])

    def _list_pairs(self, listed: StageList) -> SealedStage:
        try:
            receipts = self._winners.receipts()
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
        joined = files.put(self._winners.contents(self._stage, skipped)) if skipped else None
        job = self._context.job_plan
        fingerprint = job.fingerprints[listed.step] if job and job.fingerprints else None
        # The counts are this round's alone.
        counts = self._work.counts
        if fingerprint and counts and not (listed.round or counts.unseen_reads):
            fingerprint = replace(fingerprint, params="")
        return SealedStage(pairs, joined, self._winners.known_columns(receipts), fingerprint)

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
        committed, _, commit = self.output.together(
            self.output.is_committed,
            self.output.require_commit_right,
            lambda: load(self._store, path, Commit),
        )
        if committed:
            return
        if commit is None:
            files = StageFiles(self.output, self._stage)
            try:
                commit = list_commit(self._winners, files)
            except FAILURES:
                files.discard()
                # The files that are missing or in the way may be another committer's doing.
                if self._store.get(path) is None:
                    raise
            if commit is None or not self._store.put_new(path, encode(commit)):
                files.discard()
                commit = load(self._store, path, Commit)
        self.output.require_commit_right()
        if commit:
            self._committer.commit(self._folder, commit)


def _tokens(files: list[PendingFile | None]) -> set[str]:
    return {file.token for file in files if file}
