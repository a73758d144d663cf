"""Shows a job's progress on stderr."""

import re
import sys
import time
from contextlib import AbstractContextManager, closing, nullcontext

from mapreduce_operator.api.status import JobStatus
from mapreduce_operator.client.terminal import escape_controls
from mapreduce_operator.client.units import time_left
from mapreduce_operator.local.request import RunListener

QUIET_SECONDS = 5.0


def showing_progress() -> AbstractContextManager[RunListener]:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if hasattr(shell, "kernel"):
        return closing(_NotebookProgress())
    if not sys.stderr.isatty():
        return nullcontext(PlainProgress())
    from mapreduce_operator.client.progress_bars import ProgressBars

    return closing(ProgressBars())


def headline(status: JobStatus) -> str:
    """A failing job has its traceback here while it cleans up, and that is shown at its end."""
    return "failing" if "\n" in status.message else status.message


def _with_tasks(status: JobStatus) -> str:
    line = headline(status)
    if status.maps not in ("", "0/0"):
        line += f": maps {status.maps}"
        line += f", reduces {status.reduces}" if status.reduces != "0/0" else ""
    for tally in (tally for step in status.steps for tally in (step.map, step.reduce)):
        remarks = [f"{int(tally.percent)}%" if tally.percent else "", time_left(tally)]
        if tally.percent or tally.slow_task:
            return f"{line} ({', '.join(filter(None, remarks))})"
    return line


class PlainProgress(RunListener):
    """A line when the job turns to something else, and now and then while tasks finish."""

    def __init__(self) -> None:
        self._message = self._line = ""
        self._shown_at = 0.0

    def progress(self, status: JobStatus) -> None:
        if status.ended or not status.message:
            return
        line, now = _with_tasks(status), time.monotonic()
        is_due = line != self._line and now - self._shown_at >= QUIET_SECONDS
        doing = re.sub(r" \(sampled \d+%\)", "", status.message)
        if doing != self._message or is_due:
            self._message, self._line, self._shown_at = doing, line, now
            self.note(line)

    def note(self, message: str) -> None:
        self.printed(message + "\n")

    def printed(self, lines: str) -> None:
        sys.stderr.write(escape_controls(lines))
        sys.stderr.flush()


class _NotebookProgress(PlainProgress):
    """One line under the cell, which changes in place and is empty at the end."""

    def __init__(self) -> None:
        super().__init__()
        display = sys.modules["IPython.display"].display
        self._shown = display({"text/plain": "starting"}, raw=True, display_id=True)

    def progress(self, status: JobStatus) -> None:
        if not status.ended and (line := _with_tasks(status)) != self._line:
            self._line = line
            self._shown.update({"text/plain": line}, raw=True)

    def close(self) -> None:
        self._shown.update({"text/plain": ""}, raw=True)
