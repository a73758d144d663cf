"""Jobs reduced to what the output sees of them: taking it, attempts that write, and seals."""

import itertools
import uuid
from pathlib import Path

from mapreduce.output.opening import take_output
from mapreduce.output.parts import PartWriter
from mapreduce.output.seal import abandon, seal, sealed_output
from mapreduce.protocol.plan import StagePlan
from mapreduce.protocol.settings import Mounts, WorkerSettings
from mapreduce.protocol.work import Abandon, AttemptId, JobIdentity, Seal, TaskKind
from mapreduce.spec import JobSpec
from mapreduce.storage import Storage
from mapreduce.task_context import Progress, TaskContext

_uids = itertools.count()


class DiskFolder:
    def __init__(self, path):
        self.root = Path(path)
        self.path = str(path)

    def write(self, files):
        for name, data in files.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_bytes(data)

    def read(self):
        files = sorted(path for path in self.root.rglob("*") if path.is_file())
        return {str(path.relative_to(self.root)): path.read_bytes() for path in files}

    def leftovers(self):
        return [path for path in self.root.rglob("*") if path.is_dir() and not any(path.iterdir())]


class Job:
    def __init__(self, folder, scratch, *, steps=None, writer=None, sort_into=None, **output):
        self.folder, self.scratch = folder, scratch
        self.writer, self.sort_into = writer, sort_into
        self.uid = str(uuid.UUID(int=next(_uids)))
        if writer:
            output["writer"] = "writer"
        if sort_into:
            output["folder"] = {"function": "folder"}
        self.spec = JobSpec.model_validate(
            {
                "code": {"inline": ""},
                "inputs": [{"path": "in"}],
                "steps": steps,
                "output": {"path": folder.path, **output},
            }
        )
        self.stage = self.step = self.round = 0

    def at(self, stage, step, round=0):
        self.stage, self.step, self.round = stage, step, round
        return self

    def retried(self):
        self.spec = self.spec.model_copy(update={"retry": self.spec.retry + 1})
        return self

    def context(self, worker="w0"):
        identity = JobIdentity("team", f"job-{self.uid}", self.uid)
        settings = WorkerSettings(
            identity, worker, "", str(self.scratch), Mounts(str(self.scratch))
        )
        plan = StagePlan(self.stage, self.step, self.round, [], [], [], partitions=4)
        attempt_folder = self.scratch / "attempt"
        return TaskContext(
            settings, "here", self.spec, None, plan, None, Progress(), attempt_folder
        )

    def storage(self):
        return Storage(Mounts(str(self.scratch)), "here")

    def take_output(self, ended_owner=""):
        take_output(self.context(), self.storage(), ended_owner)
        return self

    def part(self, task, worker="w0"):
        attempt = AttemptId(self.stage, TaskKind.REDUCE, task, 0)
        return PartWriter(
            self.context(worker), attempt, self.storage(), writer=self.writer, folder=self.sort_into
        )

    def write(self, task, pairs, worker="w0", digest=0, skipped=b"", block=1000):
        """`pairs` is a list of pairs, an Arrow batch, or a command's lines."""
        with self.part(task, worker) as part:
            if isinstance(pairs, bytes):
                part.write_lines(pairs, pairs.count(b"\n"))
            elif isinstance(pairs, list):
                for start in range(0, len(pairs), block):
                    part.write(*map(list, zip(*pairs[start : start + block], strict=True)))
            else:
                part.write_batch(pairs)
            return part.finish(digest, skipped)

    def seal(self, winners, last=True, digest=0):
        winners = ["w0"] * winners if isinstance(winners, int) else winners
        attempt = AttemptId(self.stage, TaskKind.SEAL, 0, 0)
        seal(attempt, Seal(winners, digest, last), self.context())

    def abandon(self, keep_sealed=False):
        committed = abandon(Abandon(keep_sealed), self.context()).committed
        assert committed == (self.uid.encode() in self.folder.read().get("_SUCCESS", b""))

    def sealed(self, step, **options):
        """The bytes of a step's sealed files."""
        storage, contents = self.storage(), []
        for file in sealed_output(self.context(), storage, step, **options)[0]:
            with storage.open(file) as source:
                contents.append(source.read())
        return contents

    def stage_parts(self, *parts, **options):
        self.take_output()
        for task, pairs in enumerate(parts):
            self.write(task, pairs, **options)
        return self

    def run(self, *parts, **options):
        """Everything in the output folder afterwards, but for `_SUCCESS`, which is checked."""
        self.stage_parts(*parts, **options).seal(len(parts))
        return self.committed()

    def committed(self):
        files = self.folder.read()
        assert self.uid.encode() in files.pop("_SUCCESS")
        assert not self.folder.leftovers()
        return files
