"""Resources, tables and results as text."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

import typer

from mapreduce_operator.api.status import JobStatus
from mapreduce_operator.api.yaml_documents import as_yaml
from mapreduce_operator.cli.options import Format
from mapreduce_operator.cli.terminal import say
from mapreduce_operator.client.errors import FAILED
from mapreduce_operator.client.units import counted, duration, size


def as_list(resources: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    return {"apiVersion": "v1", "kind": "List", "items": resources}


def print_resource(resource: Mapping[str, Any], output: Format) -> None:
    if output is Format.JSON:
        print(json.dumps(resource, indent=2, default=str), flush=True)
    else:
        print(as_yaml(resource), end="", flush=True)


def table(rows: Sequence[Sequence[str]], indent: str = "") -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join((indent + "   ".join(map(str.ljust, row, widths))).rstrip() for row in rows)


def exit_with_result(
    resource: Mapping[str, Any], status: JobStatus, output: Format | None, seconds: float | None
) -> NoReturn:
    say(summary(status, seconds))
    if output:
        print_resource(resource, output)
    raise typer.Exit(0 if status.phase == "Succeeded" else FAILED)


def summary(status: JobStatus, seconds: float | None) -> str:
    """How a job ended."""
    took = "" if seconds is None else f" in {duration(seconds)}"
    lines = [f"{status.phase}{took}: {status.message}"]
    if status.phase == "Succeeded":
        lines.append(totals(status))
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
    failed = sum(step.map.failed + step.reduce.failed for step in status.steps)
    if failed or status.workers.lost:
        lost = f", {counted(status.workers.lost, 'worker')} lost" if status.workers.lost else ""
        rows.append(("failed", counted(failed, "attempt") + lost))
    lines = [table(rows, "  ")]
    if status.counters:
        counters = [(name, f"{count:,}") for name, count in status.counters.items()]
        lines += ["Counters:", table(counters, "  ")]
    return "\n".join(lines)
