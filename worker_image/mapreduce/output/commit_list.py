"""The files that a commit will publish and replace, with the same columns in every part."""

from collections import Counter
from contextlib import suppress
from typing import Any

from mapreduce.errors import JobError
from mapreduce.formats.write.files_output import FILE_LIST
from mapreduce.formats.write.format import OutputFormat
from mapreduce.output.empty_copy import copied_columns
from mapreduce.output.existing import SKIPPED
from mapreduce.output.named_files import file_list
from mapreduce.output.opening import existing_output, output_format
from mapreduce.output.output_folder import StageList
from mapreduce.output.parts import part_name
from mapreduce.output.rewriting import Rewriter
from mapreduce.output.stage_files import StageFiles
from mapreduce.output.winners import Winners
from mapreduce.protocol.known_columns import empty_batch_of
from mapreduce.protocol.plan import InputFile
from mapreduce.storage.commit.stored_files import Commit, Part, PendingFile, Receipt
from mapreduce.storage.store import FileInfo


def list_commit(winners: Winners, files: StageFiles) -> Commit:
    spec, output = winners.context.spec.output, winners.output
    gate = output.committer.open_gate(winners.folder)
    receipts, stage_lists = output.together(winners.receipts, output.stage_lists)
    parts = [part for receipt in receipts for part in receipt.parts]
    _, existing, success = output.together(
        lambda: output.committer.check(winners.folder, [part.file for part in parts]),
        lambda: existing_output(winners.context, output),
        lambda: files.put([output.success_content()]),
    )
    form = output_format(winners.context)
    beside = _side_output(winners, receipts)
    if spec.format == "files":
        listed = file_list([file.name for file in (*(part.file for part in parts), *beside)])
        parts.append(Part(files.put([listed], FILE_LIST)))
    elif not receipts and not spec.folder and not spec.writer:
        parts = [files.write_part(part_name(0, 1, form.extension), form, [], form.unify([]))]
    names = [part.file.name for part in parts]
    old = existing.replaced_files(names, {file.name for file in beside})
    schema = _unified_schema(winners, parts, form, receipts) if form.unifies else b""
    if left := existing.parts_left(names):
        schema = _schema_beside_old(winners, left, form, schema)
    if form.unifies:
        parts = Rewriter(winners.context, winners.stage, schema).rewritten(parts, files)
    new = [part.file for part in parts]
    for file in beside:
        if found := output.store.stat(f"{output.path}/{file.name}"):
            if spec.if_exists == "fail":
                raise JobError(f"the output folder already holds {file.name}")
            old[file.name] = found.version
    new += beside + _skipped(winners, stage_lists, receipts, files)
    return Commit(gate, new, success, old)


def _side_output(winners: Winners, receipts: list[Receipt]) -> list[PendingFile]:
    files = [file for receipt in receipts for file in receipt.side_output]
    for name, count in Counter(file.name for file in files).most_common(1):
        if count > 1:
            raise JobError(
                f"{count} tasks wrote {name} in $mapreduce_task_output_dir: "
                "put $mapreduce_task_partition in the name"
            )
    winners.output.committer.check(winners.folder, files)
    return files


def _unified_schema(
    winners: Winners, parts: list[Part], form: OutputFormat, receipts: list[Receipt]
) -> bytes:
    unified = form.unify(dict.fromkeys(part.schema for part in parts))
    if parts and unified == form.unify([]):
        current = [column for column in winners.known_columns(receipts) if column.is_current]
        batches = [empty_batch_of(current)] if current else copied_columns(winners.context)
        empties = map(form.encode_batch, batches)
        with suppress(JobError):  # With no rows to hold, columns that clash are no fault.
            unified = form.unify(dict.fromkeys(map(form.schema_of, empties)))
    return unified


def _schema_beside_old(
    winners: Winners, left: list[FileInfo], form: OutputFormat, schema: bytes
) -> bytes:
    from mapreduce.formats.write.remaining_columns import RemainingColumns, stored_columns

    def columns(info: FileInfo) -> tuple[str, Any]:
        name = winners.output.store.name(f"{winners.output.path}/{info.path}")
        with winners.storage.open(InputFile(name, info.size, info.version)) as source:
            return info.path, stored_columns(source, name)

    by_path = dict(winners.output.committer.each(columns, left))
    return RemainingColumns(form, by_path).adopted_by(schema)


def _skipped(
    winners: Winners, stage_lists: list[StageList], receipts: list[Receipt], files: StageFiles
) -> list[PendingFile]:
    """One file for each stage that skipped anything."""
    plan = winners.context.plan
    # A round that a retry ran again has two lists, of which the later counts.
    rounds = {(listed.step, listed.round): listed for listed in stage_lists}
    by_stage = {
        listed.stage: [sealed.skipped]
        for step_round, listed in rounds.items()
        if step_round < (plan.step, plan.round)
        and (sealed := winners.output.sealed(listed))
        and sealed.skipped
    }
    by_stage[winners.stage] = [receipt.skipped for receipt in receipts if receipt.skipped]
    return [
        files.put(winners.contents(stage, lists), f"{SKIPPED}/part-{stage:05d}.jsonl")
        for stage, lists in by_stage.items()
        if lists
    ]
