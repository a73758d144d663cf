"""The files that one attempt puts in its stage's folder."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from posixpath import basename, dirname
from typing import Any, BinaryIO, cast

from mapreduce.errors import InfrastructureError, JobError
from mapreduce.formats.write.format import OutputFormat
from mapreduce.output.copied_draft import CopiedDraft
from mapreduce.output.output_folder import OutputFolder
from mapreduce.storage.commit.committer import Draft
from mapreduce.storage.commit.stored_files import Part, PendingFile, Receipt, Receipts, encode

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

    def start(self, name: str = "", *, readable: bool = False) -> Draft:
        draft = self._committer.start(self._folder, name, readable=readable)
        self._drafts.append(draft := CopiedDraft(draft, self._copies) if self._digests else draft)
        return draft

    def put(
        self, chunks: Iterable[bytes], name: str = "", *, readable: bool = False
    ) -> PendingFile:
        draft = self.start(name, readable=readable)
        for chunk in chunks:
            draft.file.write(chunk)
        return draft.finish()

    def put_each(self, files: Iterable[tuple[str, bytes]]) -> list[PendingFile]:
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
        draft = self.start(name, readable=form.unifies and not final)
        form.write(cast(BinaryIO, draft.file), self._ticking(chunks), schema)
        return Part(draft.finish(), schema)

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
