"""`run` once the manifest is made, which `retry` and `streaming` share."""

import contextlib
import signal
import time
from typing import NoReturn

import typer

from mapreduce_operator.api.manifest import Manifest
from mapreduce_operator.cli.job_report import exit_with_result
from mapreduce_operator.cli.options import Format
from mapreduce_operator.client.errors import INTERRUPTED
from mapreduce_operator.client.progress import PlainProgress, showing_progress
from mapreduce_operator.client.run_locally import RunSettings, run_locally
from mapreduce_operator.client.terminal import say
from mapreduce_operator.local.worker_processes import ForkServer


def run_manifest(
    manifest: Manifest,
    settings: RunSettings,
    output: Format | None,
    fork_server: ForkServer | None = None,
) -> NoReturn:
    began = time.monotonic()
    try:
        with contextlib.ExitStack() as stack:
            if settings.sequential:
                from mapreduce_operator.client.debugging import tasks_in_this_process

                stack.enter_context(tasks_in_this_process())
            else:
                # As after Ctrl-C, a commit that has begun is then finished.
                usual = signal.signal(signal.SIGTERM, signal.default_int_handler)
                stack.callback(signal.signal, signal.SIGTERM, usual)
            watcher = (
                PlainProgress() if settings.sequential else stack.enter_context(showing_progress())
            )
            job = run_locally(manifest, settings, watcher, fork_server)
    except KeyboardInterrupt:
        advice = "" if settings.sequential else " Run the same command to resume."
        say(f"Interrupted.{advice}")
        raise typer.Exit(INTERRUPTED) from None
    assert job.status is not None
    seconds = job.status.earlier_seconds + time.monotonic() - began
    exit_with_result(job.to_manifest(), job.status, output, seconds)
