"""The map tasks of a stage that maps first, and only then gets its range boundaries.

The first pass leaves each task's output in the output's store, with a sample of its keys. The
second takes it back and cuts it into ranges. Whoever finds it missing or damaged makes it again.
"""

import dataclasses
import os
import random
import secrets
import shutil
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from mapreduce.output.kept_slices import slice_folder_named
from mapreduce.protocol.intermediates import MapOutput, TaskOutput
from mapreduce.protocol.known_columns import yielded_in
from mapreduce.protocol.work import Assignment, Success
from mapreduce.shuffle.loops import free_spare_arena
from mapreduce.shuffle.range_cutting import (
    SampledFragment,
    cut_into_ranges,
    is_intact,
    sample_fragments,
)
from mapreduce.stopwatch import SHUFFLE, spent_on
from mapreduce.task_context import TaskContext

MapTask = Callable[[Assignment, TaskContext], TaskOutput]
KEPT_VERSION = 1
"""Raise it when `KeptMap` changes other than by addition."""
_CHUNK_BYTES = 8 << 20


class KeptMap(Struct, frozen=True):
    success: Success
    output: MapOutput
    sample: list[SampledFragment]
    chunks: list[str]
    """The names of the files that hold the output. Each attempt has its own."""
    run: tuple[str, int]
    """The job's UID and the stage. A retry, or another run, tries skipped records again."""
    linked: str = ""
    """In place of chunks, the name of the output's own file."""


class TwoPassTask:
    def __init__(self, assignment: Assignment, context: TaskContext, run_map: MapTask) -> None:
        assert context.plan.passes is not None
        self._assignment, self._context, self._run_map = assignment, context, run_map
        self._index, self._passes = assignment.attempt.index, context.plan.passes
        # To wait for the disk would slow a cheap sort, and what a crash damages is made again.
        self._folder = slice_folder_named(context, self._passes.folder, synced=False)
        self._run = context.settings.job.uid, context.plan.stage

    def run(self) -> TaskOutput:
        kept, plan = self.find(), self._context.plan
        if not self._passes.is_second:
            return replace((kept or self.make()).success, is_first_pass=True), None
        kept = (kept and self._restored(kept)) or self.make()
        output = spent_on(SHUFFLE)(cut_into_ranges)(
            kept.output, kept.sample, plan.boundaries, self._context.progress.tick
        )
        # The first pass has reported the counts.
        success = replace(kept.success, counts=None, counters={}, digest=output.digest)
        return success, replace(output, columns=yielded_in(plan.stage, output.columns))

    def find(self) -> KeptMap | None:
        if (data := self._read(str(self._index))) is None:
            return None
        kept = msgspec.msgpack.decode(data, type=KeptMap)
        has_skipped = kept.success.counts and kept.success.counts.skipped_records
        return None if has_skipped and kept.run != self._run else kept

    def make(self) -> KeptMap:
        uncut = replace(self._context.plan, boundaries=[])
        context = dataclasses.replace(self._context, stage_plan=uncut)
        success, output = self._run_map(self._assignment, context)
        assert output is not None
        return self._keep(replace(success, warnings=sorted(context.warnings)[:8]), output)

    @spent_on(SHUFFLE)
    def _keep(self, success: Success, output: MapOutput) -> KeptMap:
        free_spare_arena()  # The sample maps the file into memory.
        tick = self._context.progress.tick
        # Or tasks whose keys are spread alike would all give much the same sample.
        phase = random.Random(self._index).random()
        sample = sample_fragments(output, self._passes.sample_size, phase, tick)
        kept = KeptMap(success, output, sample, [], self._run)
        if output.size and self._folder.link(name := self._new_name(), output.path):
            kept = replace(kept, linked=name)
        else:
            with open(output.path, "rb") as file:
                for data in iter(partial(file.read, _CHUNK_BYTES), b""):
                    kept.chunks.append(name := self._new_name())
                    self._folder.write(name, {0: data})
                    tick()
        self._folder.write(str(self._index), {0: msgspec.msgpack.encode(kept)})
        return kept

    def _new_name(self) -> str:
        return f"{self._index}-{secrets.token_hex(8)}"

    @spent_on(SHUFFLE)
    def _restored(self, kept: KeptMap) -> KeptMap | None:
        path = self._context.attempt_folder / "first-pass"
        path.parent.mkdir(parents=True, exist_ok=True)
        kept = replace(kept, output=replace(kept.output, path=str(path)))
        if (self._take_linked if kept.linked else self._join_chunks)(kept, path):
            return kept
        path.unlink(missing_ok=True)
        return None

    def _take_linked(self, kept: KeptMap, path: Path) -> bool:
        if source := self._folder.path_on_disk(kept.linked):
            with suppress(FileNotFoundError):
                try:
                    os.link(source, path)
                except OSError:  # Another run may have its scratch folder on another disk.
                    shutil.copyfile(source, path)
                return is_intact(kept.output)
        return False

    def _join_chunks(self, kept: KeptMap, path: Path) -> bool:
        with path.open("wb") as file:
            for name in kept.chunks:
                if (data := self._read(name)) is None:
                    return False
                file.write(data)
        return True

    def _read(self, name: str) -> bytes | None:
        self._context.progress.tick()
        return self._folder.read(name).get(0)
