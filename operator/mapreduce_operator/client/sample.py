"""Tries a job on the first records of each input, with the engine that runs it in full."""

import tempfile
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

from mapreduce.protocol.plan import Split
from mapreduce.runner.split_reader import first_records
from mapreduce.spec import Input, JobSpec
from mapreduce.task_context import TaskContext
from mapreduce_operator.api.manifest import Manifest
from mapreduce_operator.api.status import JobStatus
from mapreduce_operator.client.debugging import tasks_in_this_process
from mapreduce_operator.client.output_files import OpenedFiles, files_in_storage
from mapreduce_operator.client.progress import PlainProgress
from mapreduce_operator.client.run_locally import RunSettings, local_request
from mapreduce_operator.client.units import counted
from mapreduce_operator.local.run_folder import RunFolder
from mapreduce_operator.local.sequential import SequentialRun

# So large that planning never reads a file to find where to cut it.
_UNSPLIT = 2**60


def run_sample(
    manifest: Manifest,
    settings: RunSettings,
    records: int,
    read_output: Callable[[OpenedFiles], None],
) -> JobStatus:
    with (
        local_request(manifest, settings) as request,
        tempfile.TemporaryDirectory(prefix="mapreduce-sample-") as temporary,
    ):
        folder, job = RunFolder(Path(temporary)), request.job.model_copy(deep=True)
        job.metadata.uid = str(uuid.uuid4())
        _scale_down(job.spec, folder.path / "output")
        folder.reset()
        request = replace(request, job=job, record_filter=_FirstRecords(records))
        with tasks_in_this_process():
            status = SequentialRun(request, job, folder, PlainProgress()).run()
        if status.phase == "Succeeded":
            output = job.spec.locate(job.spec.output.path)
            read_output(files_in_storage(request.mounts, output, is_output=True))
            status.statistics.input_bytes = 0  # It counts whole files, however little was read.
            status.message = (
                f"tried up to {counted(records, 'record')} of each input, wrote nothing"
            )
    return status


def _scale_down(spec: JobSpec, output: Path) -> None:
    # The output keeps its name, whose extension may choose the format.
    name = PurePosixPath(spec.locate(spec.output.path).path).name.removeprefix("..")
    spec.output.path = str(output / name).replace("$", "$$")
    spec.output.s3 = None
    spec.suspend, spec.active_deadline_seconds, spec.faults.max_attempts = False, None, 1
    spec.partitions, spec.cache = 1, None
    for step in spec.steps or []:
        step.partitions = None
    for _, _, source in spec.all_inputs():
        source.split_size = _UNSPLIT


class _FirstRecords:
    """The splits of one stored input give `limit` records between them."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._given: defaultdict[tuple[int, int], dict[int, int]] = defaultdict(dict)
        """For each input of each stage, how many records each split has given."""

    def __call__(self, context: TaskContext, split: Split, items: Iterator[Any]) -> Iterator[Any]:
        plan = context.plan
        source = Input.model_validate(plan.inputs[split.input])
        if context.spec.locate(source.path).scheme == "step":
            yield from items
            return
        given, own = self._given[plan.stage, split.input], plan.splits.index(split)
        given[own] = 0
        items = filter(None, items)
        while (room := self._limit - sum(given.values())) and (item := next(items, None)):
            item, size = first_records(item, room)
            given[own] += size
            yield item
