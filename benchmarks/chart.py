"""Draws the four workloads: `python -m benchmarks.chart RESULTS.json CHART.svg`."""

import sys
from collections.abc import Iterator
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


def _bars(results: Results, workload: str) -> Iterator[tuple[int, Case, str]]:
    for row, engine in enumerate(LABELS):
        if results.median(case := Case(engine, workload)) is not None:
            yield row, case, OUR_COLOUR if engine in (suites.OURS, suites.BATCHES) else PEER_COLOUR


def _times(axes: Any, results: Results, workload: str) -> None:
    for row, case, colour in _bars(results, workload):
        whole = results.median(case) or 0
        start_up = min(results.start_up(case) or 0, whole)
        axes.barh(row, start_up, color=colour, alpha=0.4)
        bar = axes.barh(row, whole - start_up, left=start_up, color=colour)
        axes.bar_label(bar, [f"{whole:.1f}"], padding=3)


def _memory(axes: Any, results: Results, workload: str) -> None:
    for row, case, colour in _bars(results, workload):
        bar = axes.barh(row, results.median(case, "peak_mib"), color=colour)
        axes.bar_label(bar, fmt="{:,.0f}", padding=3)


def draw(results: Results, path: Path) -> None:
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "benchmark"})
    figure = Figure(figsize=(11, 5.6), layout="constrained")
    rows = figure.subplots(2, len(MAIN), sharey=True)
    for panels, plot, unit in zip(rows, (_times, _memory), ("seconds", "peak MiB"), strict=True):
        for axes, workload in zip(panels, MAIN, strict=True):
            plot(axes, results, workload)
            axes.set_title(f"{workload}, {unit}", loc="left", fontweight="bold")
            axes.set_xlim(0, axes.get_xlim()[1] * 1.25)
            axes.set_xticks([])
            axes.tick_params(left=False)
            axes.spines[["top", "right", "bottom"]].set_visible(False)
    rows[0, 0].set_yticks(range(len(LABELS)), LABELS.values())
    rows[0, 0].invert_yaxis()
    cores = results.setting["cores"]
    caption = f"Medians on {cores} cores; shorter is better. The pale part of a time is start-up."
    figure.supxlabel(caption, fontsize="medium")
    figure.savefig(path, metadata={"Date": None})


if __name__ == "__main__":
    draw(Results.load(Path(sys.argv[1])), Path(sys.argv[2]))
