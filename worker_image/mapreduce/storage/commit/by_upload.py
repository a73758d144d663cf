"""Commit on S3, which cannot rename. The commit itself copies no data.

An attempt uploads each part to its final key and stops short of completing the upload, so nothing
shows. The commit completes the winners' uploads, `_SUCCESS` last. An upload completes only once
and not after it is aborted, which is what stops a worker that wakes up late.

Deleting a key may cancel the uploads to it that began earlier. So that of `_SUCCESS` begins last,
and is completed only once the gate names it, after the word `forward`.
"""

from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial

from mapreduce.errors import InfrastructureError
from mapreduce.storage.commit.committer import SUCCESS, Draft, LostFileError, load, new_token
from mapreduce.storage.commit.one_way import FORWARD, OneWayCommitter
from mapreduce.storage.commit.stored_files import Commit, PendingFile, decode, encode
from mapreduce.storage.s3.s3_store import S3Store
from mapreduce.storage.s3.s3_upload import Upload, UploadingFile, chunk_numbers

_SUCCESS_TRIES = 4
_NOTE = "upload-"
"""Each upload leaves a note, since a listing of uploads would not say whose they are."""


class _UploadDraft(Draft):
    file: UploadingFile

    def __init__(
        self, file: UploadingFile, token: str, name: str, forget: Callable[[], object]
    ) -> None:
        super().__init__(file, token, name)
        self._forget = forget

    def finish(self) -> PendingFile:
        self.file.finish()
        if not self.name:
            return PendingFile(self.token, self.file.size)
        upload = self.file.upload.id
        return PendingFile(self.token, self.file.size, self.name, upload, self.file.etags)

    def discard(self) -> None:
        self.file.discard()
        self._forget()


class _ReadableDraft(Draft):
    """An unfinished upload cannot be read. So this is an object, which the store copies to one."""

    def __init__(self, stored: Draft, part: _UploadDraft, copy: Callable[[int], list[str]]) -> None:
        super().__init__(stored.file, part.token, part.name)
        self._stored, self._part, self._copy = stored, part, copy

    def finish(self) -> PendingFile:
        size, file = self._stored.finish().size, self._part.file
        file.await_sent()
        return PendingFile(self.token, size, self.name, file.upload.id, self._copy(size))

    def discard(self) -> None:
        self._part.discard()
        self._stored.discard()


class UploadCommitter(OneWayCommitter[S3Store]):
    def start(self, stage: str, name: str = "", *, readable: bool = False) -> Draft:
        token = new_token()
        draft = self._start(stage, token, name, token)
        if not readable:
            return draft
        upload, source = draft.file.upload, f"{stage}/{token}"

        def copy(size: int) -> list[str]:
            return self.each(partial(upload.copy, source, size), chunk_numbers(size))

        return _ReadableDraft(self._start(stage, token, "", new_token()), draft, copy)

    def _start(self, stage: str, token: str, name: str, note_token: str) -> _UploadDraft:
        note = f"{stage}/{_NOTE}{note_token}"

        def leave_note(upload: Upload) -> None:
            self.store.put(note, encode(PendingFile(token, 0, name, upload.id)))

        def begin(upload: Upload) -> None:
            upload.begin(token)
            try:
                leave_note(upload)
            except Exception:
                upload.abort()
                raise

        if name:
            upload = self.store.upload(self.final(name))
            file = UploadingFile(upload, lambda: begin(upload))
        else:
            file = self.store.create(f"{stage}/{token}", leave_note)
        return _UploadDraft(file, token, name, lambda: self.store.delete(note))

    def _upload(self, stage: str, file: PendingFile) -> Upload:
        path = self.final(file.name) if file.name else f"{stage}/{file.token}"
        return self.store.upload(path, file.upload)

    def is_pending(self, stage: str, file: PendingFile) -> bool:
        if file.upload:
            return self._upload(stage, file).size() == file.size
        return super().is_pending(stage, file)

    def prune(self, stage: str, keep: Collection[str]) -> None:
        self._abort_all(stage, but=keep)
        super().prune(stage, keep)

    def _abort_all(self, stage: str, but: Collection[str]) -> None:
        def abort(note: str) -> None:
            if file := load(self.store, f"{stage}/{note}", PendingFile):
                upload = self._upload(stage, file)
                if not (file.name == SUCCESS and upload.is_published(file.token)):
                    upload.abort()

        notes = [name for name in self.store.names(stage) if name.startswith(_NOTE)]
        self.each(abort, [note for note in notes if note.removeprefix(_NOTE) not in but])

    def _publish_success(self, stage: str, commit: Commit) -> None:
        gate = f"{stage}/{commit.gate}"
        state, content = self.together(
            lambda: self._decide(stage, commit, FORWARD),
            lambda: self.store.get(f"{stage}/{commit.success.token}"),
        )
        # A late worker's delete of the old `_SUCCESS` may cancel even this upload.
        for _ in range(_SUCCESS_TRIES):
            if not state.startswith(FORWARD):
                return
            named = state.removeprefix(FORWARD)
            file = decode(named, PendingFile, self.store.name(gate)) if named else commit.success
            if file.upload:
                with suppress(LostFileError):
                    self._publish(stage, file)
                    if self._upload(stage, file).is_published(file.token):
                        return
            if content is None:
                raise self.lost(stage, commit.success)
            draft = self.start(stage, SUCCESS)
            draft.file.write(content)
            if self.store.swap(gate, state, wish := FORWARD + encode(draft.finish())):
                state = wish
            else:
                draft.discard()
                state = self.store.get(gate) or b""
        raise InfrastructureError(f"could not write {self.store.name(self.final(SUCCESS))}")

    def _publish(self, stage: str, file: PendingFile) -> None:
        upload = self._upload(stage, file)
        try:
            upload.complete(file.etags)
        except (FileNotFoundError, InfrastructureError) as error:
            if not upload.is_published(file.token):
                gone = isinstance(error, FileNotFoundError)
                raise self.lost(stage, file) if gone else error from None

    def _release(self, stage: str, commit: Commit | None, committed: Callable[[], bool]) -> None:
        published = commit.new if commit and committed() else []
        self._abort_all(stage, but={file.token for file in published})

    def _withdraw(self, stage: str, file: PendingFile) -> None:
        upload = self._upload(stage, file)
        if upload.size() is not None:
            upload.abort()
        if upload.is_published(file.token):
            self.store.delete(self.final(file.name))
