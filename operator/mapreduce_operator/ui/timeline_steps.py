"""The rows above the timeline that say which step and round ran when."""

import html

from msgspec.structs import replace

from mapreduce_operator.api.history import StageSpan
from mapreduce_operator.api.status import JobStatus
from mapreduce_operator.ui.charts import GREY, Chart, TimeAxis
from mapreduce_operator.ui.timeline import MARGIN_PIXELS

ROW_PIXELS = 24
# Plotly measures every text, even one that it then hides for want of room.
MOST_TEXTS = 150


def with_steps(
    timeline: Chart, status: JobStatus, stages: list[StageSpan], axis: TimeAxis
) -> Chart:
    def name(span: StageSpan) -> str:
        return html.escape(status.steps[span.step].name, quote=False)

    rows = {"Step": [(span, name(span), name(span)) for span in _rounds_joined(stages)]}
    if repeated := [span for span in stages if status.steps[span.step].round]:
        rows["Round"] = [(s, str(s.round), f"{name(s)}, round {s.round}") for s in repeated]
    layout, pixels = timeline["layout"], ROW_PIXELS * len(rows)
    below = 1 - pixels / (layout["height"] - MARGIN_PIXELS + pixels)
    layout = layout | {
        "height": layout["height"] + pixels,
        "uniformtext": {"mode": "hide", "minsize": 11},
        "yaxis": layout["yaxis"] | {"domain": [0, below]},
        "yaxis2": {
            "domain": [below, 1],
            "range": [len(rows) - 0.4, -0.5],
            "fixedrange": True,
            "automargin": True,
            "ticklabelstandoff": 4,
        },
    }
    traces = [_row(title, bars, axis) for title, bars in rows.items()]
    return {"data": [*timeline["data"], *traces], "layout": layout}


def _rounds_joined(stages: list[StageSpan]) -> list[StageSpan]:
    """Rounds of one step become one span, if no other step ran between them."""
    joined: list[StageSpan] = []
    for span in stages:
        last = joined[-1] if joined else None
        if last and (last.step, last.stage - last.round) == (span.step, span.stage - span.round):
            joined[-1] = replace(last, end=span.end)
        else:
            joined.append(span)
    return joined


def _row(title: str, bars: list[tuple[StageSpan, str, str]], axis: TimeAxis) -> Chart:
    """Each bar has a span, its text, and a label for the pointer."""
    spans, texts, labels = zip(*bars, strict=True)
    return {
        "type": "bar",
        "orientation": "h",
        "name": title,
        "uid": title,
        "yaxis": "y2",
        "showlegend": False,
        "base": [axis.x_of(span.start / 1000) for span in spans],
        "x": [axis.x_of(max(span.end - span.start, 1) / 1000) for span in spans],
        "y": [title] * len(spans),
        "text": texts if len(spans) <= MOST_TEXTS else None,
        "textposition": "inside",
        "insidetextanchor": "middle",
        "textangle": 0,
        "hovertext": labels,
        "hoverinfo": "text",
        "marker": {"color": GREY + "33", "line": {"color": GREY, "width": 0.5}},
    }
