"""Progress bars, for a terminal."""

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.segment import Segment, Segments
from rich.table import Table
from rich.text import Text

from mapreduce_operator.api.status import JobStatus
from mapreduce_operator.client.progress import PlainProgress, headline
from mapreduce_operator.client.terminal import escape_controls
from mapreduce_operator.client.units import tally_remarks, time_left

STEPS_SHOWN = 8


class ProgressBars(PlainProgress):
    def __init__(self) -> None:
        super().__init__()
        self._live = Live(
            console=Console(stderr=True),
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._live.start()

    def close(self) -> None:
        self._live.stop()

    def progress(self, status: JobStatus) -> None:
        if status.ended:
            return
        bars = Table.grid(padding=(0, 1))
        for step in [step for step in status.steps if step.map.total][-STEPS_SHOWN:]:
            for phase, tally in (("map", step.map), ("reduce", step.reduce)):
                if tally.total:
                    bars.add_row(
                        Text(f"{step.name} {phase}" if len(status.steps) > 1 else phase),
                        ProgressBar(tally.total, tally.done, width=30),
                        Text(f"{tally.completed:,}/{tally.total:,}", justify="right"),
                        Text(tally_remarks(tally), "dim"),
                        Text(time_left(tally), "dim"),
                    )
        self._live.update(Group(bars, Text(escape_controls(headline(status)))), refresh=True)

    def printed(self, lines: str) -> None:
        # As a segment, the text is neither wrapped nor taken for markup.
        self._live.console.print(Segments([Segment(escape_controls(lines))]), crop=False)
