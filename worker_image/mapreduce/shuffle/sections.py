"""Sections of sorted fragments on disk, and merging any number of them a few at a time."""

import io
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from mapreduce.shuffle import loops
from mapreduce.shuffle.limits import Limits


class Section(NamedTuple):
    path: str
    offset: int
    length: int


@contextmanager
def merging(
    sections: Sequence[Section], folder: Path, limits: Limits, tick: Callable[[], None]
) -> Iterator[loops.Merge]:
    """One merge of all the sections, in which equal keys keep the order of their sections."""
    with ExitStack() as cleanup:
        merged_files: list[Path] = []
        while len(sections) > limits.fan_in:
            folder.mkdir(parents=True, exist_ok=True)
            merged_files.append(folder / f"merge-{len(merged_files)}")
            cleanup.callback(merged_files[-1].unlink, missing_ok=True)
            sections = _merge_some(sections, merged_files[-1], limits, tick)
            in_use = {section.path for section in sections}
            for path in merged_files:
                if str(path) not in in_use:
                    path.unlink(missing_ok=True)
        yield cleanup.enter_context(_opened(sections, limits))


def _merge_some(
    sections: Sequence[Section], path: Path, limits: Limits, tick: Callable[[], None]
) -> list[Section]:
    """Merge neighbouring sections, but no more of them than the last merge needs."""
    merged: list[Section] = []
    start, most = 0, limits.fan_in
    with path.open("wb") as file:

        def write(data: bytes) -> None:
            file.write(data)
            tick()

        while (left := len(sections) - start) and (excess := len(merged) + left - most) > 0:
            neighbours = sections[start : start + min(most, excess + 1)]
            offset = file.tell()
            with _opened(neighbours, limits) as merge:
                merge.copy_to(write)
            merged.append(Section(str(path), offset, file.tell() - offset))
            start += len(neighbours)
    return [*merged, *sections[start:]]


@contextmanager
def _opened(sections: Sequence[Section], limits: Limits) -> Iterator[loops.Merge]:
    with ExitStack() as opened:
        paths = dict.fromkeys(section.path for section in sections)
        files = {path: opened.enter_context(io.FileIO(path)) for path in paths}
        ranges = [(files[path].fileno(), offset, length) for path, offset, length in sections]
        yield opened.enter_context(closing(loops.Merge(ranges, limits.read_bytes)))
