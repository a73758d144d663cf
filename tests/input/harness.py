"""Real files in a folder, planned and read as a job's tasks would."""

from itertools import pairwise

from mapreduce.planning.splitting import StageInput, make_splits
from mapreduce.protocol.plan import StagePlan
from mapreduce.protocol.settings import Mounts, WorkerSettings
from mapreduce.protocol.work import JobIdentity
from mapreduce.runner.split_reader import SplitReader
from mapreduce.spec import Input, JobSpec
from mapreduce.storage import Storage
from mapreduce.task_context import Progress, TaskContext


def task_context(folder, spec=None, *, mounts=None, node="a", remote=None, namespace=""):
    (folder / ".scratch").mkdir(exist_ok=True)
    settings = WorkerSettings(
        job=JobIdentity(namespace, "job", "uid-1"),
        worker="worker-1",
        master="",
        scratch=str(folder / ".scratch"),
        mounts=mounts or Mounts(str(folder)),
    )
    spec = spec and JobSpec.model_validate(spec)
    attempt_folder = folder / ".scratch" / "attempt"
    return TaskContext(settings, node, spec, None, None, remote, Progress(), attempt_folder)


class Planned:
    """One input, cut into splits. Options are written as in a manifest."""

    def __init__(self, folder, path, function=None, **options):
        self._context = task_context(folder)
        self._context.spec = JobSpec.model_construct()
        self._function = function
        self.storage = Storage(self._context.settings.mounts, "a")
        source = Input.model_validate({"path": path, **options})
        files = self.storage.list(path)
        self.splits = make_splits([StageInput("inputs[0]", source, files)], self.storage, bool)
        self._context.stage_plan = StagePlan(0, 0, 0, [source.to_manifest()], files, self.splits, 0)

    def readers(self):
        for split in self.splits:
            yield SplitReader(self._context, split, self.storage, self._function)

    def blocks(self, **how):
        return [block for reader in self.readers() for block in reader.blocks(**how)]

    def pairs(self, **how):
        blocks = self.blocks(**how)
        return [pair for block in blocks for pair in zip(block.keys, block.values, strict=True)]

    def values(self, **how):
        return [value for _, value in self.pairs(**how)]

    def lines(self):
        """What a command reads."""
        return b"".join(block for reader in self.readers() for block in reader.lines())

    def batches(self, rows=1000, **how):
        return [batch for reader in self.readers() for _, batch in reader.batches(rows, **how)]

    def batch_rows(self, **how):
        return [row for batch in self.batches(**how) for row in batch.to_pylist()]

    def skipping(self):
        """The good records' values, and the bad ones' positions."""
        bad = []
        return self.values(on_bad=lambda path, position, *_: bad.append(position)), bad


def planned(folder, name, data, function=None, **options):
    (folder / name).write_bytes(data)
    return Planned(folder, name, function, **options)


def parts_of(items, cuts):
    return [items[start:end] for start, end in pairwise([0, *sorted(cuts), len(items)])]
