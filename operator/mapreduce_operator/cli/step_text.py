"""The table of steps as text, and below it what each step has to add."""

from collections.abc import Iterator

from mapreduce_operator.api.status import JobStatus, StepStatus, TaskTally
from mapreduce_operator.cli.text_table import table
from mapreduce_operator.client.step_table import (
    StepRow,
    heavy_key_size,
    operation_counts,
    step_rows,
    used_columns,
)
from mapreduce_operator.client.units import tally_remarks

KEYS_SHOWN = 3
COUNTERS_WIDTH = 60


def steps_text(status: JobStatus, *, with_tasks: bool) -> str:
    rows = step_rows(status)
    # A lone row's counters are the job's, which are listed with its totals.
    columns = [name for name in used_columns(rows) if len(rows) > 1 or name != "Counters"]
    cells = [["STEP", *(["MAPS", "REDUCES"] if with_tasks else []), *map(str.upper, columns)]]
    for row in rows:
        tallies = ["", ""] if row.is_round else [_tally(row.step.map), _tally(row.step.reduce)]
        figures = row.cells
        if len(figures["Counters"]) > COUNTERS_WIDTH:
            figures["Counters"] = figures["Counters"][:COUNTERS_WIDTH].rpartition(", ")[0] + " …"
        name = "  " * row.is_round + row.name
        cells.append([name, *(tallies if with_tasks else []), *map(figures.__getitem__, columns)])
    lines = [table(cells)]
    for step in status.steps:
        if details := list(_details(step)):
            lines += ["", f"{step.name}:", *details]
    return "\n".join(lines)


def _tally(tally: TaskTally) -> str:
    remarks = tally_remarks(tally)
    done = f"{tally.completed:,}/{tally.total:,}" if tally.total else "-"
    return f"{done} ({remarks})" if remarks else done


def _details(step: StepStatus) -> Iterator[str]:
    shares = StepRow(step, step).time_shares.items()
    if spent := [f"{name} {share:.0%}" for name, share in shares if share >= 0.005]:
        yield f"  Time: {', '.join(spent)}"
    if step.operations:
        rows = [(each.name, *operation_counts(each), each.place) for each in step.operations]
        yield table([("OPERATION", "IN", "OUT", ""), *rows], "  ")
    if step.heavy_keys:
        yield f"  Heaviest keys{' of the latest round' if step.round else ''}, after any combiner:"
        yield table([(k.key, heavy_key_size(k)) for k in step.heavy_keys[:KEYS_SHOWN]], "    ")
    if step.hot_lines:
        yield "  Hottest lines:"
        yield table([(f"{h.seconds:.2f}s", h.place, h.code) for h in step.hot_lines], "    ")
    for record in step.skipped:
        yield f"  Skipped {record.place}: {' '.join(record.error.split())}"
