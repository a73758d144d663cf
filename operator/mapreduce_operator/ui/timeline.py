"""The chart of attempts: a row for each worker, with backups and failures marked."""

import html
import re
from collections import defaultdict
from typing import NamedTuple

from mapreduce_operator.api.history import History
from mapreduce_operator.api.status import RecentFailure
from mapreduce_operator.client.units import duration
from mapreduce_operator.ui.charts import AMBER, BLUE, GREEN, GREY, RED, Chart, TimeAxis
from mapreduce_operator.ui.shown_attempts import ShownAttempt

LANE_PIXELS = 30
MOST_PIXELS = 480
MARGIN_PIXELS = 70
# The part of a row that its bars fill.
FILL = 0.76
BARS = {"map": BLUE, "reduce": GREEN, "stopped": GREY, "failed or lost": RED}


class _Lane(NamedTuple):
    """Where a bar lies on the axis, on which worker n's row is centred on n."""

    middle: float
    width: float


class _Mark(NamedTuple):
    seconds: float
    height: float
    label: str
    log: dict[str, str]


def timeline(
    attempts: list[ShownAttempt], failures: list[RecentFailure], history: History
) -> Chart | None:
    if not attempts:
        return None
    time_axis = TimeAxis.of(history)
    deaths = [failure for failure in failures if failure.cause == "worker-lost"]
    workers = sorted({each.worker for each in attempts} | {d.worker for d in deaths}, key=_natural)
    rows = {worker: row for row, worker in enumerate(workers)}
    lanes, most_lanes = _lanes(attempts, rows)
    pixels = min(MOST_PIXELS, len(rows) * max(LANE_PIXELS, 12 * most_lanes))
    roomy = pixels / len(rows) / most_lanes >= 6

    def mark(attempt: ShownAttempt, seconds: float) -> _Mark:
        return _Mark(seconds, lanes[attempt].middle, _label(attempt), _log(attempt))

    backups = [mark(each, each.start) for each in attempts if each.backup]
    wrong = [mark(each, each.end) for each in attempts if each.went_wrong]
    marked = {each.worker for each in attempts if each.result == "lost"}
    for death in deaths:
        # One that died idle left no attempt, and yet its map output has to be made again.
        if death.worker not in marked:
            seconds = min(max(0, death.time.timestamp() - history.origin), time_axis.seconds)
            label = html.escape(f"worker {death.worker} was lost", quote=False)
            wrong.append(_Mark(seconds, rows[death.worker], label, {"worker": death.worker}))
    traces = [
        *(_bars(name, attempts, lanes, time_axis, roomy) for name in BARS),
        _marks("backup", "diamond", AMBER, backups, time_axis, roomy),
        _marks("failure", "x", RED, wrong, time_axis, roomy) | {"showlegend": False},
    ]
    layout = {
        "height": pixels + MARGIN_PIXELS,
        "barmode": "overlay",
        "showlegend": True,
        "xaxis": time_axis.layout(),
        "yaxis": _worker_axis(workers, roomy),
    }
    return {"data": [trace for trace in traces if trace["x"]], "layout": layout}


def _natural(worker: str) -> list[str]:
    return [term.zfill(20) for term in re.split(r"([0-9]+)", worker)]


def _lanes(
    attempts: list[ShownAttempt], rows: dict[str, int]
) -> tuple[dict[ShownAttempt, _Lane], int]:
    """Attempts that a worker ran at once lie side by side. Also, the most that did."""
    free_at: defaultdict[str, list[float]] = defaultdict(list)
    numbers = {}
    for attempt in attempts:
        ends = free_at[attempt.worker]
        # Times are the master's, and so late by the time that a report takes to arrive.
        begun = attempt.start + min(0.25, attempt.seconds / 2) + 0.02
        number = numbers[attempt] = next(
            (n for n, end in enumerate(ends) if end <= begun), len(ends)
        )
        ends[number : number + 1] = [attempt.end]
    lanes = {}
    for attempt, number in numbers.items():
        width = FILL / len(free_at[attempt.worker])
        lanes[attempt] = _Lane(rows[attempt.worker] - FILL / 2 + (number + 0.5) * width, width)
    return lanes, max(map(len, free_at.values()))


def _bar_kind(attempt: ShownAttempt) -> str:
    if attempt.went_wrong:
        return "failed or lost"
    return "stopped" if attempt.result == "stopped" else attempt.kind


def _bars(
    name: str,
    attempts: list[ShownAttempt],
    lanes: dict[ShownAttempt, _Lane],
    time_axis: TimeAxis,
    roomy: bool,
) -> Chart:
    chosen, colour = [each for each in attempts if _bar_kind(each) == name], BARS[name]
    return {
        "type": "bar",
        "orientation": "h",
        "name": name,
        "uid": name.replace(" ", "-"),
        "base": [time_axis.x_of(each.start) for each in chosen],
        # Plotly leaves out a bar of no length.
        "x": [time_axis.x_of(max(each.seconds, 0.001)) for each in chosen],
        "y": [lanes[each].middle for each in chosen],
        "width": [lanes[each].width for each in chosen],
        "hovertext": list(map(_label, chosen)),
        "hoverinfo": "text",
        "customdata": list(map(_log, chosen)),
        "marker": {
            "color": [colour + ("22" if each.result == "running" else "99") for each in chosen],
            # The outline keeps a bar in sight when it is thinner than a pixel.
            "line": {"color": colour, "width": 1 if roomy else 1.5},
        },
    }


def _marks(
    name: str, symbol: str, colour: str, marks: list[_Mark], time_axis: TimeAxis, roomy: bool
) -> Chart:
    outline = {"color": "white", "width": 1 if roomy else 0.5}
    return {
        "mode": "markers",
        "name": name,
        "uid": name,
        "x": [time_axis.x_of(mark.seconds) for mark in marks],
        "y": [mark.height for mark in marks],
        "hovertext": [mark.label for mark in marks],
        "hoverinfo": "text",
        "customdata": [mark.log for mark in marks],
        "marker": {"symbol": symbol, "color": colour, "size": 13 if roomy else 7, "line": outline},
    }


def _worker_axis(workers: list[str], roomy: bool) -> Chart:
    named = range(0, len(workers), 1 + len(workers) // 30)
    return {
        "tickvals": list(named),
        "ticktext": [html.escape(workers[row], quote=False) for row in named],
        "autorange": "reversed",
        "autorangeoptions": {"minallowed": -0.5, "maxallowed": len(workers) - 0.5},
        "fixedrange": roomy,
        "showgrid": False,
    }


def _label(attempt: ShownAttempt) -> str:
    """Plotly reads its labels as markup."""
    backup = ", a backup" if attempt.backup else ""
    stage = f" ({attempt.stage})" if attempt.stage else ""
    text = f"{attempt.name}{stage}{backup}, on {attempt.worker}: {attempt.result}"
    return html.escape(f"{text}, {duration(attempt.seconds)}", quote=False)


def _log(attempt: ShownAttempt) -> dict[str, str]:
    """The query for the log that a click opens."""
    return {"task": attempt.name, "worker": attempt.worker}
