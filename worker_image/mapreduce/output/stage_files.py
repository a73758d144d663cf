"""The files that one attempt puts in its stage's folder."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, BinaryIO, cast

from mapreduce.errors import InfrastructureError, JobError
from mapreduce.formats.left_open import LeftOpen
from mapreduce.formats.write.format import OutputFormat
from mapreduce.output.output_folder import OutputFolder
from mapreduce.storage.commit.committer import Draft
from mapreduce.storage.commit.stored_files import Part, StagedFile

FAILURES = (JobError, InfrastructureError, OSError)


class StageFiles:
    def __init__(self, output: OutputFolder, stage: int) -> None:
        self._committer = output.committer
        self._folder = output.stage_folder(stage)
        self._drafts: list[Draft] = []
        try:
            output.store.make_folder(self._folder)
        except FileNotFoundError:
            raise output.permit_lost() from None

    def start(self, name: str = "") -> Draft:
        self._drafts.append(draft := self._committer.start(self._folder, name))
        return draft

    def put(self, pieces: Iterable[bytes], name: str = "") -> StagedFile:
        draft = self.start(name)
        for piece in pieces:
            draft.file.write(piece)
        return draft.finish()

    def put_each(self, files: Iterable[tuple[str, bytes]]) -> list[StagedFile]:
        """Several at once, where the store is slow to answer."""
        return self._committer.each(lambda file: self.put([file[1]], file[0]), files)

    def write_part(
        self,
        name: str,
        form: OutputFormat,
        chunks: Iterable[Any],
        schema: bytes,
        *,
        final: bool = False,
    ) -> Part:
        """Unless its columns are `final`, the part must be readable, for the seal to add more."""
        draft = self.start(name)
        needs_spare = form.unifies and not final and not self._committer.parts_are_readable
        spare = self.start() if needs_spare else None
        file = LeftOpen(draft.file, spare.file) if spare else draft.file
        form.write(cast(BinaryIO, file), self._ticking(chunks), schema)
        return Part(draft.finish(), schema, spare.finish() if spare else None)

    def _ticking(self, chunks: Iterable[Any]) -> Iterator[Any]:
        for chunk in chunks:
            self._committer.tick()
            yield chunk
        self._committer.tick()

    def discard(self) -> None:
        for draft in self._drafts:
            # The stage's seal, or the job's clean-up, removes what cannot be removed now.
            with suppress(*FAILURES):
                draft.discard()
