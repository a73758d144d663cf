"""Jobs as text: a list, one job's status, and its failures."""

import textwrap
from collections.abc import Iterable, Iterator

from mapreduce_operator.api.status import FailureRecord, TaskTally
from mapreduce_operator.cli.printing import table, totals
from mapreduce_operator.client.job_figures import Figures, alike_failures, failure_title
from mapreduce_operator.client.job_source import JobView
from mapreduce_operator.client.units import duration, tally_remarks

FAILURES_SHOWN = 5


def job_table(jobs: list[JobView], with_namespace: bool) -> str:
    names = [job.name for job in jobs]
    rows = [["NAMESPACE", "NAME", "PHASE", "MAPS", "REDUCES", "WORKERS", "DURATION", "AGE"]]
    for job in jobs:
        status = job.status
        rows.append(
            [
                job.namespace,
                job.key if names.count(job.name) > 1 else job.name,
                job.phase,
                status.maps or "-",
                status.reduces or "-",
                str(0 if job.interrupted else status.workers.ready),
                "-" if job.seconds is None else duration(job.seconds),
                duration(int(job.age)),
            ]
        )
    return table(rows if with_namespace else [row[1:] for row in rows])


def status_text(job: JobView) -> str:
    status, figures = job.status, Figures(job)
    took = "" if job.seconds is None else f" ({duration(job.seconds)})"
    lines = [f"{job.name}: {job.phase}{took}", job.message]
    lines += [f"Warning: {warning}" for warning in figures.warnings]
    if job.phase == "Running":
        lines.append(f"Workers: {status.workers.ready}. Time remaining: {figures.remaining}.")
    rows = [("STEP", "MAPS", "REDUCES")]
    for step in status.steps:
        name = f"{step.name}, round {step.round}" if step.round else step.name
        rows.append((name, _tally(step.map), _tally(step.reduce)))
    if status.steps:
        lines += ["", table(rows), "", "Totals:", totals(status)]
    if status.failures:
        lines += ["", "Recent failures (mapreduce logs has them in full):"]
        for latest, *earlier in alike_failures(status.failures)[:FAILURES_SHOWN]:
            cause = latest.message.partition("\n")[0]
            again = f" ({len(earlier) + 1} times)" if earlier else ""
            lines += [f"  {failure_title(latest)}", f"    {cause}{again}"]
    return "\n".join(lines)


def failure_reports(failures: Iterable[FailureRecord]) -> Iterator[str]:
    previous = None
    for failure in failures:
        yield f"--- {failure.time:%Y-%m-%d %H:%M:%S %Z} {failure_title(failure)}"
        if (failure.message, failure.log) == previous:
            yield "The same again."
            continue
        previous = failure.message, failure.log
        yield failure.message
        if failure.log:
            yield "Its last lines:\n" + textwrap.indent(failure.log.rstrip("\n"), "  ")


def _tally(tally: TaskTally) -> str:
    remarks = tally_remarks(tally)
    done = f"{tally.completed:,}/{tally.total:,}" if tally.total else "-"
    return f"{done} ({remarks})" if remarks else done
