"""A reduce task: merge a partition, call the reducer for each key, write a part, and report."""

from functools import partial
from pathlib import Path

from mapreduce import counting
from mapreduce.output.part_sink import PartSink
from mapreduce.protocol.intermediates import ReduceInput
from mapreduce.protocol.measures import Measures
from mapreduce.protocol.work import Assignment, Counts, Success
from mapreduce.runner.bad_records.crash_notes import CrashNotes
from mapreduce.runner.bad_records.skipped import SkippedRecords, describe_last
from mapreduce.runner.interface import ReduceCalls, Runner
from mapreduce.runner.sinks import add_pairs, open_part
from mapreduce.shuffle import MergedInput
from mapreduce.stopwatch import FUNCTION, spent_on
from mapreduce.task_context import TaskContext
from mapreduce.tasks.choose_runner import runner_for
from mapreduce.tasks.reporting import FunctionReport
from mapreduce.usercode import unseen_reads
from mapreduce.usercode.calling import user_code
from mapreduce.usercode.profiling import profiling


@spent_on(FUNCTION)
def run_reduce(assignment: Assignment, context: TaskContext, fetched: ReduceInput) -> Success:
    folder = context.attempt_folder
    with (
        user_code(context, context.plan, assignment.attempt) as functions,
        profiling(functions.explainer) as hot_lines,
    ):
        runner = runner_for(context, functions)
        crashes = _find_crashes(runner, fetched) if context.crash_searches else None
        context.yielded.columns = fetched.columns
        with open_part(context, functions, assignment.attempt) as part:
            sink = PartSink(part, "reducer")

            # Read. The calls draw keys from the merge, in order.
            merged = _merge(runner, fetched, folder)

            # Call.
            merge_again = partial(_merge, runner, fetched, folder / "again")
            calls = runner.reduce_calls(merge_again, fetched.digest)
            skipped = SkippedRecords(context, functions.explainer)
            context.progress.how_far = partial(_how_far, calls, merged, sink)
            if functions.is_stateful(runner.step.reducer):
                context.progress.stateful_field = f"steps[{context.plan.step}].reducer.stateless"
            report = FunctionReport(functions, runner.step.reducer)
            calls.run(merged, sink, skipped, crashes)
            sink.end_records()
            functions.close("reducer", partial(add_pairs, sink))

            # Collect.
            records, size = sink.finish(fetched.digest, fetched.skipped + skipped.as_json_lines())
            functions.close_the_rest()

        # Report.
        counts = Counts(
            shuffled_bytes=sum(segment.length for segment in fetched.segments),
            reduce_groups=merged.group_count,
            output_records=records,
            output_bytes=size,
            skipped_records=len(skipped),
            unseen_reads=len(unseen_reads.so_far()),
            operations=report.operations(merged.group_count - len(skipped), sink.pairs),
        )
        measures = Measures(heavy_keys=report.heavy_keys(merged), hot_lines=hot_lines)
        last = describe_last(skipped.as_json_lines())
        return Success(
            counts, counting.totals(), fetched.digest, last_skipped=last, measures=measures
        )


def _merge(runner: Runner, fetched: ReduceInput, folder: Path) -> MergedInput:
    folder.mkdir(parents=True, exist_ok=True)
    return MergedInput(fetched.segments, runner.step_order, folder, runner.context.progress.tick)


def _how_far(calls: ReduceCalls, merged: MergedInput, sink: PartSink) -> tuple[int, float]:
    advances, fraction = calls.how_far(merged)
    return advances + sink.pairs + counting.increments, fraction


def _find_crashes(runner: Runner, fetched: ReduceInput) -> CrashNotes | None:
    context = runner.context
    merge = partial(_merge, runner, fetched, context.attempt_folder)
    skipped = SkippedRecords(context, runner.functions.explainer)
    crashes = runner.reduce_calls(merge, fetched.digest).find_crashes(merge(), skipped)
    counting.restore({})
    return crashes
