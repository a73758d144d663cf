"""Tries a job on the first records of each input, with the engine that runs it in full."""

import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import Any, NoReturn
from unittest import mock

import typer

from mapreduce.protocol.plan import Split
from mapreduce.spec import JobSpec
from mapreduce.tasks.context import TaskContext
from mapreduce.tasks.records import RecordBlock, SplitReader
from mapreduce_operator.api.manifest import Manifest
from mapreduce_operator.cli.debugging import tasks_in_this_process
from mapreduce_operator.cli.errors import FAILED
from mapreduce_operator.cli.here import RunSettings, local_request
from mapreduce_operator.cli.output import files_here
from mapreduce_operator.cli.parts import print_parts
from mapreduce_operator.cli.printing import summary
from mapreduce_operator.cli.progress import PlainProgress
from mapreduce_operator.cli.terminal import say
from mapreduce_operator.local.sequential import SequentialRun
from mapreduce_operator.local.state import RunFolder
from mapreduce_operator.ui.words import counted

# So large that planning never reads a file to find where to cut it.
_UNSPLIT = 2**60


def run_sample(manifest: Manifest, settings: RunSettings, records: int) -> NoReturn:
    began = time.monotonic()
    with (
        local_request(manifest, settings) as request,
        tempfile.TemporaryDirectory(prefix="mapreduce-sample-") as temporary,
    ):
        folder, job = RunFolder(Path(temporary)), request.job.model_copy(deep=True)
        job.metadata.uid = str(uuid.uuid4())
        _scale_down(job.spec, folder.path / "output")
        folder.reset()
        request = replace(request, job=job)
        with tasks_in_this_process(), _first_records(records):
            status = SequentialRun(request, job, folder, PlainProgress()).run()
        if status.phase == "Succeeded":
            output = job.spec.locate(job.spec.output.path)
            print_parts(files_here(request.mounts, output, is_output=True))
            status.statistics.input_bytes = 0  # It counts whole files, however little was read.
            status.message = (
                f"tried up to {counted(records, 'record')} of each input, wrote nothing"
            )
    say(summary(status, time.monotonic() - began))
    raise typer.Exit(0 if status.phase == "Succeeded" else FAILED)


def _scale_down(spec: JobSpec, output: Path) -> None:
    # The output keeps its name, whose extension may choose the format.
    name = PurePosixPath(spec.locate(spec.output.path).path).name.removeprefix("..")
    spec.output.path = str(output / name).replace("$", "$$")
    spec.suspend, spec.active_deadline_seconds, spec.faults.max_attempts = False, None, 1
    spec.partitions = 1
    for step in spec.steps or []:
        step.partitions = None
    for _, _, source in spec.all_inputs():
        source.split_size = _UNSPLIT


@contextmanager
def _first_records(limit: int) -> Iterator[None]:
    """Within this block, the splits of one stored input give `limit` records between them."""
    start, blocks, batches = SplitReader.__init__, SplitReader.blocks, SplitReader.batches
    given: dict[tuple[int, int], dict[int, int]] = {}
    """For each input of each stage, how many records each split has given."""
    shares: dict[SplitReader, tuple[dict[int, int], int]] = {}

    def opened(reader: SplitReader, context: TaskContext, split: Split, *rest: Any) -> None:
        start(reader, context, split, *rest)
        assert context.stage_plan is not None
        if context.spec.locate(reader.source.path).scheme != "step":
            splits = given.setdefault((context.stage_plan.stage, split.input), {})
            shares[reader] = splits, context.stage_plan.splits.index(split)

    def limited(reader: SplitReader, items: Iterator[Any]) -> Iterator[Any]:
        if reader not in shares:
            yield from items
            return
        splits, own = shares[reader]
        splits[own] = 0
        while (room := limit - sum(splits.values())) and (item := next(items, None)):
            item, size = _first(item, room)
            splits[own] += size
            yield item

    with mock.patch.multiple(
        SplitReader,
        __init__=opened,
        blocks=lambda reader, *given, **named: limited(reader, blocks(reader, *given, **named)),
        batches=lambda reader, *given, **named: limited(reader, batches(reader, *given, **named)),
    ):
        yield


def _first(item: RecordBlock | tuple[str, Any], most: int) -> tuple[Any, int]:
    if isinstance(item, tuple):
        batch = item[1].slice(0, most)
        return (item[0], batch), batch.num_rows
    values = list(islice(item.values, most))
    return replace(item, keys=list(islice(item.keys, most)), values=values), len(values)
