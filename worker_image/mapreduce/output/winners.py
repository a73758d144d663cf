"""What the winning attempts of a stage wrote, as its seal reads it."""

from collections.abc import Iterator

from mapreduce.errors import JobError
from mapreduce.output.opening import output_folder
from mapreduce.output.stage_columns import known_after_stage
from mapreduce.protocol.known_columns import KnownColumn, merged
from mapreduce.protocol.work import Seal
from mapreduce.storage import Storage
from mapreduce.storage.commit.committer import load
from mapreduce.storage.commit.stored_files import PendingFile, Receipt, Receipts
from mapreduce.task_context import TaskContext


class Winners:
    def __init__(self, stage: int, work: Seal, context: TaskContext) -> None:
        self.stage, self._work, self.context = stage, work, context
        self.storage = Storage(context.settings.mounts, context.node)
        self.output = output_folder(context, self.storage)
        self.folder = self.output.stage_folder(stage)

    def receipts(self) -> list[Receipt]:
        if name := self.context.stage_plan and self.context.stage_plan.restored_receipts:
            if restored := load(self.output.store, f"{self.folder}/{name}", Receipts):
                return restored.each
            path = self.output.store.name(f"{self.folder}/{name}")
            raise JobError(f"what came from the cache was removed before the commit: {path}")

        def read(task: int) -> Receipt:
            worker = self._work.winners[task]
            path = self.output.receipt_path(self.stage, task, worker, self._work.input_digest)
            receipt = load(self.output.store, path, Receipt)
            if receipt is None:
                raise JobError(
                    f"what {worker} wrote for task {task} was removed before the commit: "
                    f"{self.output.store.name(path)} is missing"
                )
            return receipt

        return self.output.committer.each(read, range(len(self._work.winners)))

    def contents(self, stage: int, files: list[PendingFile]) -> Iterator[bytes]:
        for file in files:
            with self.storage.open(self.output.pending(stage, file)) as source:
                yield from iter(lambda: source.read(1 << 20), b"")
            self.context.progress.tick()

    def known_columns(self, receipts: list[Receipt]) -> list[KnownColumn]:
        return known_after_stage(self.context, merged(*(r.yielded_columns for r in receipts)))
