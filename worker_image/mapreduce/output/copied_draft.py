"""A file whose bytes the cache needs as well. Some stores cannot give them back before a commit."""

from pathlib import Path

import xxhash
from msgspec.structs import replace
from typing_extensions import Buffer

from mapreduce.storage.commit.committer import Draft
from mapreduce.storage.commit.stored_files import PendingFile
from mapreduce.storage.store import NewFile
from mapreduce.task_context import TaskContext


def copies_folder(context: TaskContext) -> Path:
    return context.attempt_folder.absolute() / "copies"


class _CopiedFile(NewFile):
    def __init__(self, file: NewFile, copy: Path | None) -> None:
        self._file, self.checksum = file, xxhash.xxh3_128()
        self._copy = copy.open("wb") if copy else None

    def write(self, data: Buffer, /) -> int:
        self._file.write(data)
        if self._copy:
            self._copy.write(data)
        self.checksum.update(view := memoryview(data))
        self.size += view.nbytes
        return view.nbytes

    def finish(self) -> None:
        if self._copy:
            self._copy.close()

    discard = finish


class CopiedDraft(Draft):
    """Gives its file a digest. In `folder` it leaves a copy, named for its token."""

    file: _CopiedFile

    def __init__(self, draft: Draft, folder: Path | None) -> None:
        if folder:
            folder.mkdir(parents=True, exist_ok=True)
        copy = folder / draft.token if folder else None
        super().__init__(_CopiedFile(draft.file, copy), draft.token, draft.name)
        self._draft = draft

    def finish(self) -> PendingFile:
        self.file.finish()
        return replace(self._draft.finish(), digest=self.file.checksum.hexdigest())

    def discard(self) -> None:
        self._draft.discard()
        self.file.discard()
