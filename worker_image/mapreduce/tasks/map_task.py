"""A map task: read a split, call the mapper, collect what it yields, and report."""

import os
from contextlib import ExitStack
from functools import partial

from msgspec.structs import replace

from mapreduce import counting, task
from mapreduce.output.part_sink import PartSink
from mapreduce.protocol.intermediates import MapOutput, TaskOutput
from mapreduce.protocol.measures import Measures
from mapreduce.protocol.plan import Split
from mapreduce.protocol.work import Assignment, Counts, Map, Success
from mapreduce.runner.bad_records.crash_notes import CrashNotes
from mapreduce.runner.bad_records.skipped import SkippedRecords, describe_last
from mapreduce.runner.interface import MapCalls, Runner
from mapreduce.runner.sinks import ShuffleSink, Sink, open_part
from mapreduce.runner.split_reader import SplitReader
from mapreduce.shuffle.pair_journal import PairJournal
from mapreduce.stopwatch import FUNCTION, SHUFFLE, spent_on
from mapreduce.storage import Storage
from mapreduce.task_context import TaskContext
from mapreduce.tasks.choose_runner import runner_for
from mapreduce.tasks.join_keys import join_key_types
from mapreduce.tasks.reporting import FunctionReport
from mapreduce.usercode import unseen_reads
from mapreduce.usercode.calling import user_code
from mapreduce.usercode.profiling import profiling


@spent_on(FUNCTION)
def run_map(
    assignment: Assignment, context: TaskContext, journal: PairJournal | None = None
) -> TaskOutput:
    """What goes to the shuffle also goes to `journal`."""
    plan = context.plan
    assert isinstance(assignment.work, Map)
    split = plan.splits[assignment.work.index]
    with (
        user_code(context, plan, assignment.attempt) as functions,
        profiling(functions.explainer) as hot_lines,
    ):
        runner = runner_for(context, functions)
        crashes = _find_crashes(runner, split) if context.crash_searches else None
        with ExitStack() as opened:
            # The pairs go into the shuffle or, in a step with no reducer, to a part.
            sink: Sink
            if plan.partitions:
                context.attempt_folder.mkdir(parents=True, exist_ok=True)
                sink = shuffle = runner.open_shuffle(split, journal)
                # A combiner's class may count as it is made, and is made again for the journal.
                counted_by_shuffle = counting.totals()
                counting.restore({})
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
            context.progress.how_far = partial(_how_far, calls, storage, sink)
            if functions.is_stateful(mapper):
                context.progress.stateful_field = _stateless_field(context, split, reader)
            with functions.explainer.showing(reader.header):
                calls.run(sink, skipped, crashes)
            calls.close(sink)
            if journal:
                with functions.explaining(lambda: "in the mapper"):
                    shuffle.end_journal()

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
                if journal:
                    functions.close_the_rest(apart_from=("combiner", "partitioner"))
                    journal.counters = counting.totals()
                counting.add(counted_by_shuffle)
                output = _finish_shuffle(runner, shuffle, lines)
            else:
                counts.output_records, counts.output_bytes = part.finish(0, lines)
            functions.close_the_rest()

        # Report.
        counts.unseen_reads = len(unseen_reads.so_far())
        is_join, last = len(plan.inputs) > 1, describe_last(lines)
        joined = split.input if is_join else None
        success = Success(counts, counting.totals(), last_skipped=last, input=joined)
        success = replace(success, measures=Measures(hot_lines=hot_lines))
        if output is None:
            return success, None
        return _with_output(success, runner, shuffle, output), output


@spent_on(SHUFFLE)
def run_map_from_journal(
    assignment: Assignment,
    context: TaskContext,
    journal: PairJournal,
    journaled: Success,
    skipped: bytes,
) -> tuple[Success, MapOutput]:
    """What `run_map` would give, with no mapper. `journaled` has only the journal's counters."""
    with user_code(context, context.plan, assignment.attempt) as functions:
        counting.restore(journaled.counters)
        runner = runner_for(context, functions)
        shuffle = runner.open_shuffle(split := context.plan.splits[assignment.attempt.index])
        for piece in split.pieces[-1:]:  # As a combiner finds it once the mapper is done.
            task.input_path = context.plan.files[piece.file].name
        for block in journal.read():
            context.progress.tick()
            shuffle.add_journaled(block)
        counts = replace(journaled.counts or Counts(), map_output_records=shuffle.pairs)
        output = _finish_shuffle(runner, shuffle, skipped)
        functions.close_the_rest()
        counts.unseen_reads = max(counts.unseen_reads, len(unseen_reads.so_far()))
        success = replace(journaled, counts=counts, counters=counting.totals())
        return _with_output(success, runner, shuffle, output), output


def _finish_shuffle(runner: Runner, shuffle: ShuffleSink, skipped: bytes) -> MapOutput:
    with runner.functions.explaining(lambda: ""):
        output = shuffle.finish(runner.functions.closer("combiner"))
    columns = runner.context.yielded.columns if shuffle.has_columns else []
    return replace(output, skipped=skipped, columns=columns)


def _with_output(
    success: Success, runner: Runner, shuffle: ShuffleSink, output: MapOutput
) -> Success:
    counts = replace(success.counts or Counts(), intermediate_bytes=os.path.getsize(output.path))
    key_types, order, tick = {}, runner.step_order, runner.context.progress.tick
    if success.input is not None and (
        kinds := join_key_types(shuffle.key_types, output, order, tick)
    ):
        key_types = {success.input: kinds}
    return replace(success, counts=counts, digest=output.digest, key_types=key_types)


def _open_split(runner: Runner, split: Split) -> tuple[SplitReader, Storage]:
    context = runner.context
    storage = Storage(context.settings.mounts, context.node, context.remote)
    custom = runner.functions.reader(runner.plan.inputs[split.input].get("reader"))
    return SplitReader(context, split, storage, custom), storage


def _stateless_field(context: TaskContext, split: Split, reader: SplitReader) -> str:
    step = context.plan.step
    inputs = [field for field, owner, _ in context.spec.all_inputs() if owner == step]
    return (inputs[split.input] if reader.source.mapper else f"steps[{step}]") + ".mapper.stateless"


def _how_far(calls: MapCalls, storage: Storage, sink: Sink) -> tuple[int, float]:
    advances, fraction = calls.how_far()
    read = storage.local_bytes + storage.remote_bytes
    return advances + read + sink.pairs + counting.increments, fraction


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


def _find_crashes(runner: Runner, split: Split) -> CrashNotes | None:
    calls = runner.map_calls(split, _open_split(runner, split)[0])
    crashes = calls.find_crashes(SkippedRecords(runner.context, runner.functions.explainer))
    counting.restore({})
    return crashes
