"""Jobs as text: a list, one job's status, its failures and how it ended."""

import textwrap
from collections.abc import Iterable, Iterator

from mapreduce_operator.api.status import JobStatus, RecentFailure
from mapreduce_operator.cli.step_text import steps_text
from mapreduce_operator.cli.text_table import table
from mapreduce_operator.client.job_analysis import JobAnalysis, alike_failures, failure_title
from mapreduce_operator.client.job_source import FoundJob
from mapreduce_operator.client.units import cache_use, counted, duration, size

FAILURES_SHOWN = 5


def job_table(jobs: list[FoundJob], with_namespace: bool) -> str:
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


def status_text(job: FoundJob) -> str:
    status, analysis = job.status, JobAnalysis(job)
    took = "" if job.seconds is None else f" ({duration(job.seconds)})"
    lines = [f"{job.name}: {job.phase}{took}", job.message]
    lines += [f"Warning: {warning}" for warning in analysis.warnings]
    if job.phase == "Running":
        lines.append(f"Workers: {status.workers.ready}. Time remaining: {analysis.remaining}.")
    if status.steps:
        lines += ["", steps_text(status, with_tasks=True), "", "Totals:", totals(status)]
    if status.failures:
        lines += ["", "Recent failures (mapreduce logs has them in full):"]
        for latest, *earlier in alike_failures(status.failures)[:FAILURES_SHOWN]:
            cause = latest.message.partition("\n")[0]
            again = f" ({len(earlier) + 1} times)" if earlier else ""
            lines += [f"  {failure_title(latest)}", f"    {cause}{again}"]
    return "\n".join(lines)


def failure_reports(failures: Iterable[RecentFailure]) -> Iterator[str]:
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


def summary(status: JobStatus, seconds: float | None) -> str:
    """How a job ended."""
    took = "" if seconds is None else f" in {duration(seconds)}"
    lines = [f"{status.phase}{took}: {status.message}"]
    if status.phase == "Succeeded":
        lines += [totals(status), "", steps_text(status, with_tasks=False)]
    elif any(step.map.completed for step in status.steps):
        # The error stays last, where the eye falls.
        lines = [steps_text(status, with_tasks=False), "", *lines]
    return "\n".join(lines)


def totals(status: JobStatus) -> str:
    built_in = status.statistics
    read = f", {size(built_in.input_bytes)}" if built_in.input_bytes else ""
    rows = [("input", counted(built_in.input_records, "record") + read)]
    if built_in.shuffled_bytes:
        keys = counted(built_in.reduce_groups, "key")
        rows.append(("shuffle", f"{keys}, {size(built_in.shuffled_bytes)}"))
    written = counted(built_in.output_records, "record")
    rows.append(("output", f"{written}, {size(built_in.output_bytes)}"))
    if built_in.skipped_records:
        skipped = counted(built_in.skipped_records, "record")
        rows.append(("skipped", f"{skipped}, listed in the output's _skipped folder"))
    # The first release counted only those of a step's last round.
    failed = sum(s.failed_attempts or s.map.failed + s.reduce.failed for s in status.steps)
    if failed or status.workers.lost:
        lost = f", {counted(status.workers.lost, 'worker')} lost" if status.workers.lost else ""
        rows.append(("failed", counted(failed, "attempt") + lost))
    lines = [table(rows, "  ")]
    if cached := [(step.name, cache_use(step.cache)) for step in status.steps if step.cache]:
        lines += ["Cache:", table(cached, "  ")]
    if status.counters:
        counters = [(name, f"{count:,}") for name, count in status.counters.items()]
        lines += ["Counters:", table(counters, "  ")]
    return "\n".join(lines)
