"""Rates and partition sizes, as the figures that plotly.js draws.

The browser adds what depends on its theme. The colours here suit both light and dark.
"""

from dataclasses import dataclass
from typing import Any

from mapreduce_operator.api.history import History
from mapreduce_operator.client.job_analysis import JobAnalysis
from mapreduce_operator.client.units import duration, size

Chart = dict[str, Any]

BLUE, PURPLE, GREEN = "#3b82d6", "#9168d6", "#1f9d7a"
AMBER, RED, GREY = "#e8a013", "#e0413a", "#9aa3af"
RATE_COLOURS = {"input": BLUE, "shuffle": PURPLE, "output": GREEN}


@dataclass(frozen=True)
class TimeAxis:
    """All of a job's charts share one."""

    seconds: float

    @classmethod
    def of(cls, history: History) -> "TimeAxis":
        ends = [span.end for span in history.spans] + [each.time for each in history.samples]
        ends += [stage.end for stage in history.stages]
        return cls(max([1, *ends]) / 1000)

    @property
    def unit(self) -> tuple[int, str]:
        if self.seconds < 5 * 60:
            return 1, "s"
        return (60, "min") if self.seconds < 5 * 3600 else (3600, "h")

    def x_of(self, seconds: float) -> float:
        return seconds / self.unit[0]

    def layout(self) -> Chart:
        return {
            "ticksuffix": self.unit[1],
            # Unlike a range that changes, this leaves the reader's zoom alone.
            "autorangeoptions": {"minallowed": 0, "maxallowed": self.x_of(self.seconds) * 1.02},
            "uirevision": self.unit[1],
        }


def rates(analysis: JobAnalysis) -> dict[str, Chart]:
    if not any(each.input or each.shuffle or each.output for each in analysis.rates):
        return {}
    time_axis = TimeAxis.of(analysis.history)
    times = [each.time for each in analysis.rates]
    return {name: _rate(analysis, name, time_axis, times) for name in RATE_COLOURS}


def _rate(analysis: JobAnalysis, name: str, time_axis: TimeAxis, times: list[float]) -> Chart:
    values = [round(getattr(each, name)) for each in analysis.rates]
    labels = [f"{size(rate)}/s at {duration(at)}" for rate, at in zip(values, times, strict=True)]
    line = {
        "x": list(map(time_axis.x_of, times)),
        "y": values,
        "hovertext": labels,
        "hoverinfo": "text",
        "mode": "lines",
        "line": {"color": RATE_COLOURS[name], "width": 2},
        "fill": "tozeroy",
        "fillcolor": RATE_COLOURS[name] + "33",
    }
    axes = {"xaxis": time_axis.layout(), "yaxis": _byte_axis("B/s", max(values))}
    return {"data": [line], "layout": {"height": 150, "hovermode": "x", **axes}}


def partitions(analysis: JobAnalysis) -> Chart | None:
    sizes, width = analysis.history.partition_bytes, analysis.history.partitions_per_bar
    if not any(sizes):
        return None
    bars = {
        "type": "bar",
        "x": [bar * width for bar in range(len(sizes))],
        "y": sizes,
        "hovertext": [f"{analysis.partition_name(n)}: {size(b)}" for n, b in enumerate(sizes)],
        "hoverinfo": "text",
        "marker": {"color": [AMBER if each >= analysis.skewed_from else PURPLE for each in sizes]},
    }
    layout = {
        "height": 200,
        "hovermode": "x",
        # One or two bars would otherwise fill the chart.
        "bargap": 0 if len(sizes) >= 100 else max(0.2, 1 - len(sizes) / 8),
        "xaxis": {"showgrid": False, "tickformat": ",d", "dtick": 1 if len(sizes) < 12 else None},
        "yaxis": _byte_axis("B", max(sizes)),
    }
    return {"data": [bars], "layout": layout}


def _byte_axis(suffix: str, largest: int) -> Chart:
    # Ten bytes at the least, or the axis would be in millibytes.
    top = max(10, largest * 1.1)
    return {
        "tickformat": "~s",
        "ticksuffix": suffix,
        "range": [0, top],
        "fixedrange": True,
        "nticks": 4,
    }
