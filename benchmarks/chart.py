"""Draws the four workloads: `python -m benchmarks.chart RESULTS.json CHART.svg`."""

import sys
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from benchmarks import suites
from benchmarks.results import Case, Results
from benchmarks.workloads import MAIN

LABELS = {
    suites.OURS: "mapreduce",
    suites.BATCHES: "mapreduce, Arrow batches",
    **{peer: peer for peer in suites.PYTHON_PEERS},
    suites.DATAFRAME: "PySpark DataFrame (no Python)",
    suites.DUCKDB: "DuckDB (no Python)",
}
OUR_COLOUR, PEER_COLOUR = "#1a66c2", "#6b7480"


def _panel(axes: Any, results: Results, workload: str) -> None:
    for row, engine in enumerate(LABELS):
        case = Case(engine, workload)
        if (whole := results.median(case)) is None:
            continue
        colour = OUR_COLOUR if engine in (suites.OURS, suites.BATCHES) else PEER_COLOUR
        start_up = min(results.start_up(case) or 0, whole)
        axes.barh(row, start_up, color=colour, alpha=0.4)
        bar = axes.barh(row, whole - start_up, left=start_up, color=colour)
        axes.bar_label(bar, [f"{whole:.1f}"], padding=3)
    axes.set_title(workload, loc="left", fontweight="bold")
    axes.set_xlim(0, axes.get_xlim()[1] * 1.2)
    axes.set_xticks([])
    axes.tick_params(left=False)
    axes.spines[["top", "right", "bottom"]].set_visible(False)


def draw(results: Results, path: Path) -> None:
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "benchmark"})
    figure = Figure(figsize=(11, 3.2), layout="constrained")
    panels = figure.subplots(1, len(MAIN), sharey=True)
    for axes, workload in zip(panels, MAIN, strict=True):
        _panel(axes, results, workload)
    panels[0].set_yticks(range(len(LABELS)), LABELS.values())
    panels[0].invert_yaxis()
    cores = results.setting["cores"]
    caption = f"Wall seconds on {cores} cores; shorter is better. The pale part is start-up."
    figure.supxlabel(caption, fontsize="medium")
    figure.savefig(path, metadata={"Date": None})


if __name__ == "__main__":
    draw(Results.load(Path(sys.argv[1])), Path(sys.argv[2]))
