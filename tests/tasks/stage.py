"""Runs one stage's tasks by hand, in this process, for tests that look inside an attempt."""

import textwrap
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from mapreduce.output.seal import seal
from mapreduce.planning.plan_job import plan_job
from mapreduce.planning.plan_ranges import plan_ranges
from mapreduce.planning.plan_stage import plan_stage
from mapreduce.protocol import work
from mapreduce.protocol.intermediates import ReduceInput, Segment
from mapreduce.protocol.plan import JobPlan, StagePlan, unpack
from mapreduce.protocol.settings import Mounts, WorkerSettings
from mapreduce.spec import JobSpec
from mapreduce.task_context import Progress, TaskContext
from mapreduce.tasks.map_task import run_map
from mapreduce.tasks.reduce_task import run_reduce
from mapreduce.tasks.two_passes import TwoPassTask


def write_files(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)


class Stage:
    """Making one plans it. `given` is the files to write, or the text of `in/a.txt`."""

    def __init__(self, folder, source=None, given="a\n", **fields):
        self.folder = folder
        write_files(folder, given if isinstance(given, dict) else {"in/a.txt": given})
        spec = {"inputs": [{"path": "in"}], "output": {"path": "out"}} | fields
        if source is not None:
            spec["code"] = {"inline": textwrap.dedent(source).lstrip("\n"), **spec.get("code", {})}
        self.spec = JobSpec.model_validate(spec)
        self.settings = WorkerSettings(
            work.JobIdentity("", "test", folder.name),
            "worker",
            "",
            str(folder / "scratch"),
            Mounts(str(folder), code=str(folder / "config-map")),
        )
        self.job_plan = self.plan = None
        self.progress = Progress()
        self.successes = []
        self._attempts = 0
        planned = plan_job(work.PlanJob(work.Topology(), ["node"]), self.context())
        self.job_plan = unpack(planned.plan.body, JobPlan)
        attempt = work.AttemptId(0, work.TaskKind.PLAN_STAGE, 0, 0)
        self.planned = plan_stage(attempt, work.PlanStage(0, 0, {}), self.context())
        self.plan = unpack(self.planned.plan.body, StagePlan)
        self._first_pass = []
        if self.plan.passes:
            self._first_pass = [self.map(index)[0] for index in range(len(self.plan.splits))]
            self.plan_ranges()

    def plan_ranges(self):
        size = sum(success.counts.intermediate_bytes for success in self._first_pass)
        planned = plan_ranges(work.PlanRanges(size), self.context(), run_map)
        self.plan = unpack(planned.plan.body, StagePlan)

    def context(self):
        self._attempts += 1
        folder = Path(self.settings.scratch, f"attempt-{self._attempts}")
        return TaskContext(
            self.settings, "node", self.spec, self.job_plan, self.plan, None, self.progress, folder
        )

    def move_to_new_worker(self):
        self.settings = replace(self.settings, scratch=f"{self.settings.scratch}-new")

    def map(self, index=0, number=0):
        attempt = work.AttemptId(0, work.TaskKind.MAP, index, number)
        assignment = work.Assignment(attempt, work.Map(index))
        if self.plan.passes:
            return TwoPassTask(assignment, self.context(), run_map).run()
        return run_map(assignment, self.context())

    def run(self):
        """Run every task, commit, and return the output's lines."""
        mapped = [self.map(index, 0) for index in range(len(self.plan.splits))]
        self.successes = [*self._first_pass] or [success for success, _ in mapped]
        outputs = [output for _, output in mapped if output]
        digest = sum(output.digest for output in outputs) % 2**64
        for index in range(self.plan.partitions):
            segments = [_segment(number, each, index) for number, each in enumerate(outputs)]
            skipped = b"".join(output.skipped for output in outputs if index == 0)
            fetched = ReduceInput([each for each in segments if each.length], digest, skipped)
            attempt = work.AttemptId(0, work.TaskKind.REDUCE, index, 0)
            assignment = work.Assignment(attempt, work.Reduce(index))
            self.successes.append(run_reduce(assignment, self.context(), fetched))
        winners = ["worker"] * (self.plan.partitions or len(self.plan.splits))
        attempt = work.AttemptId(0, work.TaskKind.SEAL, 0, 0)
        seal(attempt, work.Seal(winners, digest, True), self.context())
        return [line for part in self.parts() for line in part]

    def parts(self):
        files = sorted((self.folder / "out").glob("part-*"))
        return [file.read_text().splitlines() for file in files]

    def counter(self, name):
        return sum(success.counters.get(name, 0) for success in self.successes)

    def count(self, name):
        return sum(getattr(success.counts, name) for success in self.successes)


def _segment(map_index, output, partition):
    start, end = np.frombuffer(output.offsets, "<u8")[partition : partition + 2].tolist()
    checksum = int(np.frombuffer(output.checksums, "<u8")[partition])
    return Segment(map_index, output.path, start, end - start, checksum)
