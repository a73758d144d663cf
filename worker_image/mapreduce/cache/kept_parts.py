"""Copies what a task wrote for the output into an entry, and from there into another stage."""

import io
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from mapreduce.cache.entry_keys import key_of
from mapreduce.cache.folder import DamagedEntryError
from mapreduce.output.opening import output_format
from mapreduce.output.parts import part_name
from mapreduce.output.stage_files import StageFiles
from mapreduce.protocol.known_columns import yielded_in
from mapreduce.storage.commit.stored_files import Part, PendingFile, Receipt
from mapreduce.task_context import TaskContext

_READ_BYTES = 1 << 20
_SMALL_FILES_TOGETHER = 32


def files_of(receipt: Receipt) -> list[PendingFile]:
    """In the order of an entry's content."""
    parts = (part.file for part in receipt.parts)
    return list(filter(None, [*parts, receipt.pairs, receipt.skipped, *receipt.side_output]))


def files_digest(receipt: Receipt) -> str:
    return key_of([file.digest for file in files_of(receipt)])


def read_file(path: Path | str) -> Iterator[bytes]:
    with open(path, "rb") as file:
        yield from iter(partial(file.read, _READ_BYTES), b"")


class Content:
    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks, self._held = chunks, io.BytesIO()

    def take(self, size: int) -> Iterator[bytes]:
        while size:
            if data := self._held.read(size):
                size -= len(data)
                yield data
            elif (chunk := next(self._chunks, None)) is None:
                raise DamagedEntryError
            else:
                self._held = io.BytesIO(chunk)


class PartRestorer:
    """Stages an entry's files as those of task number `index` of `tasks`."""

    def __init__(self, context: TaskContext, files: StageFiles, index: int, tasks: int) -> None:
        self._context, self._files, self._name = context, files, part_name(index, tasks, "")

    def restore(self, kept: Receipt, chunks: Iterator[bytes]) -> Receipt:
        content = Content(chunks)

        def put(file: PendingFile) -> PendingFile:
            return replace(self._files.put(content.take(file.size), file.name), digest=file.digest)

        if self._context.spec.output.format == "files":
            parts = list(self._named_files(kept.parts, content))
        else:
            parts = [self._part(part, content) for part in kept.parts]
        return replace(
            kept,
            parts=parts,
            pairs=kept.pairs and put(kept.pairs),
            skipped=kept.skipped and put(kept.skipped),
            side_output=list(map(put, kept.side_output)),
            yielded_columns=yielded_in(self._context.plan.stage, kept.yielded_columns),
        )

    def _part(self, kept: Part, content: Content) -> Part:
        name = re.sub("part-[0-9]+(?=[^/]*$)", self._name, kept.file.name, count=1)
        readable = output_format(self._context).unifies
        file = self._files.put(content.take(kept.file.size), name, readable=readable)
        return Part(replace(file, digest=kept.file.digest), kept.schema)

    def _named_files(self, kept: list[Part], content: Content) -> Iterator[Part]:
        """Each was one value, and so fits in memory."""
        waiting: list[tuple[PendingFile, bytes]] = []
        for number, part in enumerate(kept, 1):
            waiting.append((part.file, b"".join(content.take(part.file.size))))
            is_full = len(waiting) == _SMALL_FILES_TOGETHER or part.file.size > _READ_BYTES
            if is_full or number == len(kept):
                pending = self._files.put_each([(file.name, data) for file, data in waiting])
                for (was, _), now in zip(waiting, pending, strict=True):
                    yield Part(replace(now, digest=was.digest))
                waiting = []
