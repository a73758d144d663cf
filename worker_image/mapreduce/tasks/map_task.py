"""A map task: read a split, call the mapper, collect what it yields, and report."""

import os
from contextlib import ExitStack
from functools import partial

from msgspec.structs import replace

from mapreduce import counting
from mapreduce.output.part_sink import PartSink
from mapreduce.protocol.intermediates import MapOutput
from mapreduce.protocol.measures import Measures
from mapreduce.protocol.plan import Split
from mapreduce.protocol.work import Assignment, Counts, Map, Success
from mapreduce.runner.bad_records.skipped import SkippedRecords, describe_last
from mapreduce.runner.calls.call import Crashes
from mapreduce.runner.interface import MapCalls, Runner
from mapreduce.runner.sinks import Sink, open_part
from mapreduce.runner.split_reader import SplitReader
from mapreduce.stopwatch import FUNCTION, spent_on
from mapreduce.storage import Storage
from mapreduce.task_context import TaskContext
from mapreduce.tasks.choose_runner import runner_for
from mapreduce.tasks.join_keys import join_key_types
from mapreduce.tasks.reporting import FunctionReport
from mapreduce.usercode import unseen_reads
from mapreduce.usercode.calling import user_code
from mapreduce.usercode.profiling import profiling


@spent_on(FUNCTION)
def run_map(assignment: Assignment, context: TaskContext) -> tuple[Success, MapOutput | None]:
    plan = context.plan
    assert isinstance(assignment.work, Map)
    split, may_skip = plan.splits[assignment.work.index], context.spec.faults.max_skipped_records
    with (
        user_code(context, plan, assignment.attempt) as functions,
        profiling(functions.explainer) as hot_lines,
    ):
        runner = runner_for(context, functions)
        crashes = _find_crashes(runner, split) if assignment.after_crash and may_skip else {}
        with ExitStack() as opened:
            # The pairs go into the shuffle or, in a step with no reducer, to a part.
            sink: Sink
            if plan.partitions:
                context.attempt_folder.mkdir(parents=True, exist_ok=True)
                sink = shuffle = runner.open_shuffle(split)
            else:
                writer = opened.enter_context(open_part(context, functions, assignment.attempt))
                sink = part = PartSink(writer, "mapper")

            # Read. The calls draw records from the reader, a block at a time.
            reader, storage = _open_split(runner, split)

            # Call.
            calls = runner.map_calls(split, reader)
            mapper = reader.source.mapper or runner.step.mapper
            report = FunctionReport(functions, mapper, split.input)
            sharing = len(plan.splits) if plan.partitions else 1
            skipped = SkippedRecords(context, functions.explainer, sharing)
            context.progress.position = partial(_position, calls, storage, sink)
            if functions.is_stateful(mapper):
                context.progress.stateful_field = _stateless_field(context, split, reader)
            with functions.explainer.showing(reader.header):
                calls.run(sink, skipped, crashes)
            calls.close(sink)

            # Collect.
            counts = _counts(reader, storage, calls, sink, skipped)
            called = calls.records - len(skipped) + skipped.unreadable
            counts.operations = report.operations(called, sink.pairs)
            if context.spec.locate(reader.source.path).scheme == "step":
                counts.passed_records = counts.input_records
                counts.passed_local_bytes = counts.local_bytes
                counts.passed_remote_bytes = counts.remote_bytes
            lines, output = skipped.as_json_lines(), None
            if plan.partitions:
                with functions.explaining(lambda: ""):
                    output = shuffle.finish(functions.closer("combiner"))
                output = replace(output, skipped=lines, columns=context.yielded.columns)
                counts.intermediate_bytes = os.path.getsize(output.path)
            else:
                counts.output_records, counts.output_bytes = part.finish(0, lines)
            functions.close_the_rest()

        # Report.
        counts.unseen_reads = len(unseen_reads.so_far())
        is_join, last = len(plan.inputs) > 1, describe_last(lines)
        source = split.input if is_join else None
        success = Success(counts, counting.totals(), last_skipped=last, input=source)
        success = replace(success, measures=Measures(hot_lines=hot_lines))
        if output is None:
            return success, None
        order, tick = runner.step_order, context.progress.tick
        kinds = join_key_types(shuffle.key_types, output, order, tick) if is_join else []
        key_types = {split.input: kinds} if kinds else {}
        return replace(success, digest=output.digest, key_types=key_types), output


def _open_split(runner: Runner, split: Split) -> tuple[SplitReader, Storage]:
    context = runner.context
    storage = Storage(context.settings.mounts, context.node, context.remote)
    custom = runner.functions.reader(runner.plan.inputs[split.input].get("reader"))
    return SplitReader(context, split, storage, custom), storage


def _stateless_field(context: TaskContext, split: Split, reader: SplitReader) -> str:
    step = context.plan.step
    inputs = [field for field, owner, _ in context.spec.all_inputs() if owner == step]
    return (inputs[split.input] if reader.source.mapper else f"steps[{step}]") + ".mapper.stateless"


def _position(calls: MapCalls, storage: Storage, sink: Sink) -> tuple[int, float]:
    steps, fraction = calls.position()
    read = storage.local_bytes + storage.remote_bytes
    return steps + read + sink.pairs + counting.calls, fraction


def _counts(
    reader: SplitReader, storage: Storage, calls: MapCalls, sink: Sink, skipped: SkippedRecords
) -> Counts:
    # Readers look past the ends of their split, so the bytes read give only the proportion.
    size = reader.bytes_total
    remote = size * storage.remote_bytes // max(1, storage.local_bytes + storage.remote_bytes)
    return Counts(
        input_records=calls.records,
        input_bytes=size,
        local_bytes=size - remote,
        remote_bytes=remote,
        map_output_records=sink.pairs,
        skipped_records=len(skipped),
        unreadable_records=skipped.unreadable,
    )


def _find_crashes(runner: Runner, split: Split) -> Crashes:
    calls = runner.map_calls(split, _open_split(runner, split)[0])
    crashes = calls.find_crashes(SkippedRecords(runner.context, runner.functions.explainer))
    counting.restore({})
    return crashes
