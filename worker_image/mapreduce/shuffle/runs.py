"""Runs of sorted entries on disk, and merging any number of them a few at a time."""

import io
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from mapreduce.shuffle import loops
from mapreduce.shuffle.limits import Limits


class SortedRun(NamedTuple):
    path: str
    offset: int
    length: int


@contextmanager
def merging(
    runs: Sequence[SortedRun], folder: Path, limits: Limits, tick: Callable[[], None]
) -> Iterator[loops.Merge]:
    """One merge of all the runs, in which equal keys keep the order of their runs."""
    with ExitStack() as cleanup:
        passes: list[Path] = []
        while len(runs) > limits.fan_in:
            folder.mkdir(parents=True, exist_ok=True)
            passes.append(folder / f"merge-{len(passes)}")
            cleanup.callback(passes[-1].unlink, missing_ok=True)
            runs = _merge_pass(runs, passes[-1], limits, tick)
            in_use = {run.path for run in runs}
            for path in passes:
                if str(path) not in in_use:
                    path.unlink(missing_ok=True)
        yield cleanup.enter_context(_opened(runs, limits))


def _merge_pass(
    runs: Sequence[SortedRun], path: Path, limits: Limits, tick: Callable[[], None]
) -> list[SortedRun]:
    """Merge neighbouring runs, but no more of them than the last merge needs."""
    merged: list[SortedRun] = []
    start = 0
    with path.open("wb") as file:

        def write(data: bytes) -> None:
            file.write(data)
            tick()

        while start < len(runs) and (excess := len(merged) + len(runs) - start - limits.fan_in) > 0:
            batch = runs[start : start + min(limits.fan_in, excess + 1)]
            offset = file.tell()
            with _opened(batch, limits) as merge:
                merge.copy_to(write)
            merged.append(SortedRun(str(path), offset, file.tell() - offset))
            start += len(batch)
    return [*merged, *runs[start:]]


@contextmanager
def _opened(runs: Sequence[SortedRun], limits: Limits) -> Iterator[loops.Merge]:
    with ExitStack() as opened:
        paths = dict.fromkeys(run.path for run in runs)
        files = {path: opened.enter_context(io.FileIO(path)) for path in paths}
        ranges = [(files[path].fileno(), offset, length) for path, offset, length in runs]
        yield opened.enter_context(closing(loops.Merge(ranges, limits.read_bytes)))
