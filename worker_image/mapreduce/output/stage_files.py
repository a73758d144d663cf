"""The files that one attempt puts in its stage's folder."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from posixpath import basename, dirname
from typing import Any, BinaryIO, cast

from mapreduce.errors import InfrastructureError, JobError
from mapreduce.formats.left_open import LeftOpen
from mapreduce.formats.write.format import OutputFormat
from mapreduce.output.copied_draft import CopiedDraft
from mapreduce.output.output_folder import OutputFolder
from mapreduce.storage.commit.committer import Draft
from mapreduce.storage.commit.stored_files import Part, Receipt, Receipts, StagedFile, encode

FAILURES = (JobError, InfrastructureError, OSError)


class StageFiles:
    def __init__(
        self, output: OutputFolder, stage: int, *, digests: bool = False, copies: Path | None = None
    ) -> None:
        """For a cache, files can have `digests`, and then also `copies` in a local folder."""
        self._output, self._committer = output, output.committer
        self._digests, self._copies = digests, copies
        self._folder = output.stage_folder(stage)
        self._drafts: list[Draft] = []
        try:
            output.store.make_folder(self._folder)
        except FileNotFoundError:
            raise output.commit_right_lost() from None

    def start(self, name: str = "") -> Draft:
        draft = self._committer.start(self._folder, name)
        self._drafts.append(draft := CopiedDraft(draft, self._copies) if self._digests else draft)
        return draft

    def start_part(self, name: str, may_be_rewritten: bool) -> tuple[Draft, Draft | None]:
        """With a spare for the same bytes, if the seal could not otherwise read them."""
        draft = self.start(name)
        if not may_be_rewritten or self._committer.parts_are_readable:
            return draft, None
        self._drafts.append(spare := self._committer.start(self._folder))
        return draft, spare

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
        draft, spare = self.start_part(name, form.unifies and not final)
        file = LeftOpen(draft.file, spare.file) if spare else draft.file
        form.write(cast(BinaryIO, file), self._ticking(chunks), schema)
        if spare is None:
            return Part(draft.finish(), schema)
        staged, readable = self._committer.each(lambda each: each.finish(), (draft, spare))
        return Part(staged, schema, readable)

    def _ticking(self, chunks: Iterable[Any]) -> Iterator[Any]:
        for chunk in chunks:
            self._committer.tick()
            yield chunk
        self._committer.tick()

    def leave_receipt(self, path: str, receipt: Receipt | Receipts) -> None:
        self._output.store.put(path, encode(receipt))
        if self._output.commit_right() is None:
            # On a store without folders, a late attempt can write after the clean-up.
            self.discard()
            self._output.store.remove(dirname(path), [basename(path)])
            raise self._output.commit_right_lost()

    def discard(self) -> None:
        for draft in self._drafts:
            # The stage's seal, or the job's clean-up, removes what cannot be removed now.
            with suppress(*FAILURES):
                draft.discard()
