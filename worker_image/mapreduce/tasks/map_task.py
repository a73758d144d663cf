"""A map task: read a split, call the mapper, and write what it yields."""

import os
from functools import partial

import msgspec

from mapreduce import counting
from mapreduce.output.part_sink import PartSink
from mapreduce.output.side_output import refuse_side_output
from mapreduce.output.stage_columns import note_columns_of_no_rows
from mapreduce.protocol.intermediates import MapOutput
from mapreduce.protocol.plan import Split
from mapreduce.protocol.work import Assignment, Counts, Map, Success
from mapreduce.runner.bad_records.skipped import SkippedRecords, describe_last
from mapreduce.runner.bad_records.skipping import Crashes, HoldingGuard
from mapreduce.runner.map_calls import Mapping, add_output
from mapreduce.runner.sinks import ShuffleSink, Sink, add_pairs, open_part
from mapreduce.shuffle import KeyOrder, MapOutputWriter
from mapreduce.spec import Input
from mapreduce.storage import Storage
from mapreduce.streaming.map_commands import CommandMapping, LineShuffle
from mapreduce.task_context import TaskContext
from mapreduce.tasks.join_keys import join_key_types
from mapreduce.usercode.calling import Functions, user_code


def run_map(assignment: Assignment, context: TaskContext) -> tuple[Success, MapOutput | None]:
    plan = context.stage_plan
    assert plan is not None and isinstance(assignment.work, Map)
    split = plan.splits[assignment.work.index]
    with user_code(context, plan, assignment.attempt) as functions:
        crashes: Crashes = {}
        if assignment.after_crash and context.spec.faults.max_skipped_records:
            crashes = _scout(context, functions, split)
        if plan.partitions:
            return _map_to_shuffle(context, functions, split, crashes)
        with open_part(context, functions, assignment.attempt) as part:
            sink = PartSink(part, "mapper")
            counts, skipped = _map(context, functions, split, crashes, sink)
            counts.output_records, counts.output_bytes = sink.finish(0, skipped)
            functions.close_the_rest()
        return Success(counts, counting.totals(), last_skipped=describe_last(skipped)), None


def _map_to_shuffle(
    context: TaskContext, functions: Functions, split: Split, crashes: Crashes
) -> tuple[Success, MapOutput]:
    plan, step = context.stage_plan, functions.step
    assert plan is not None
    by_range = step.partitioner is not None and step.partitioner.builtin == "range"
    context.attempt_folder.mkdir(parents=True, exist_ok=True)
    order = KeyOrder(step.group_by, step.order)
    writer: MapOutputWriter | LineShuffle
    sink: Sink
    if functions.is_streaming:
        sink = writer = LineShuffle(context, functions, split)
    else:
        writer = MapOutputWriter(
            context.attempt_folder,
            order,
            plan.partitions,
            plan.boundaries if by_range else functions.partitioner(),
            functions.combiner(),
            context.progress.tick,
        )
        sink = ShuffleSink(writer, partial(context.yielded.add, stage=plan.stage))
    counts, skipped = _map(context, functions, split, crashes, sink)
    with functions.explaining(lambda: ""):
        output = writer.finish(functions.closer("combiner"))
    output = msgspec.structs.replace(output, skipped=skipped, columns=context.yielded.columns)
    functions.close_the_rest()
    refuse_side_output(context)
    counts.intermediate_bytes = os.path.getsize(output.path)
    kinds = join_key_types(writer.key_types, output, order) if len(plan.inputs) > 1 else []
    key_types = {split.input: kinds} if kinds else {}
    last = describe_last(skipped)
    return Success(counts, counting.totals(), output.digest, key_types, last_skipped=last), output


def _map(
    context: TaskContext, functions: Functions, split: Split, crashes: Crashes, sink: Sink
) -> tuple[Counts, bytes]:
    storage = Storage(context.settings.mounts, context.node, context.remote)
    mapping = _mapping(context, functions, split, storage)
    plan = context.stage_plan
    assert plan is not None
    skipped = SkippedRecords(
        context, functions.explainer, len(plan.splits) if plan.partitions else 1
    )
    guard = HoldingGuard(crashes, functions.explainer, context.attempt_folder, sink)

    def position() -> tuple[int, float]:
        steps, fraction = mapping.position()
        read = storage.local_bytes + storage.remote_bytes
        return steps + read + sink.pairs + guard.steps + counting.calls, fraction

    context.progress.position = position
    with functions.explainer.showing(mapping.reader.header):
        if context.spec.faults.max_skipped_records:
            mapping.run_guarded(guard, sink, skipped)
        else:
            mapping.run(sink)
    if isinstance(mapping, Mapping) and mapping.batch_size and split is plan.splits[0]:
        note_columns_of_no_rows(context, mapping.mapper)
    if isinstance(sink, PartSink):
        sink.end_records()
    functions.close("mapper", partial(add_output if mapping.batch_size else add_pairs, sink))

    # Readers look past the ends of their split, so the bytes read give only the proportion.
    size = mapping.reader.bytes_total
    remote = size * storage.remote_bytes // max(1, storage.local_bytes + storage.remote_bytes)
    counts = Counts(
        input_records=mapping.records,
        input_bytes=size,
        local_bytes=size - remote,
        remote_bytes=remote,
        map_output_records=sink.pairs,
        skipped_records=len(skipped),
        unreadable_records=skipped.unreadable,
    )
    return counts, skipped.as_json_lines()


def _mapping(
    context: TaskContext, functions: Functions, split: Split, storage: Storage
) -> Mapping | CommandMapping:
    assert context.stage_plan is not None
    if functions.is_streaming:
        source = Input.model_validate(context.stage_plan.inputs[split.input])
        if command := functions.step.mapper_command(source):
            return CommandMapping(context, functions, split, storage, command)
    return Mapping(context, functions, split, storage)


def _scout(context: TaskContext, functions: Functions, split: Split) -> Crashes:
    from mapreduce.runner.bad_records.crash_search import CrashSearch

    storage = Storage(context.settings.mounts, context.node, context.remote)
    scout, mapping = CrashSearch(), _mapping(context, functions, split, storage)
    context.progress.position = lambda: (scout.steps + mapping.reader.bytes_done, 0.0)
    mapping.run_guarded(scout, None, SkippedRecords(context, functions.explainer))
    counting.restore({})
    return scout.crashes
