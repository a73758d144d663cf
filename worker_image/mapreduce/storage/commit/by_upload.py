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
    def start(self, folder: str, name: str = "", *, readable: bool = False) -> Draft:
        token = new_token()
        draft = self._start(folder, token, name, token)
        if not readable:
            return draft
        upload, source = draft.file.upload, f"{folder}/{token}"

        def copy(size: int) -> list[str]:
            return self.each(partial(upload.copy, source, size), chunk_numbers(size))

        return _ReadableDraft(self._start(folder, token, "", new_token()), draft, copy)

    def _start(self, folder: str, token: str, name: str, note_token: str) -> _UploadDraft:
        note = f"{folder}/{_NOTE}{note_token}"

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
            file = self.store.create(f"{folder}/{token}", leave_note)
        return _UploadDraft(file, token, name, lambda: self.store.delete(note))

    def _upload(self, folder: str, file: PendingFile) -> Upload:
        path = self.final(file.name) if file.name else f"{folder}/{file.token}"
        return self.store.upload(path, file.upload)

    def is_pending(self, folder: str, file: PendingFile) -> bool:
        if file.upload:
            return self._upload(folder, file).size() == file.size
        return super().is_pending(folder, file)

    def prune(self, folder: str, keep: Collection[str]) -> None:
        self._abort_all(folder, but=keep)
        super().prune(folder, keep)

    def _abort_all(self, folder: str, but: Collection[str]) -> None:
        def abort(note: str) -> None:
            if file := load(self.store, f"{folder}/{note}", PendingFile):
                upload = self._upload(folder, file)
                if not (file.name == SUCCESS and upload.is_published(file.token)):
                    upload.abort()

        notes = [name for name in self.store.names(folder) if name.startswith(_NOTE)]
        self.each(abort, [note for note in notes if note.removeprefix(_NOTE) not in but])

    def _publish_success(self, folder: str, commit: Commit) -> None:
        gate = f"{folder}/{commit.gate}"
        state, content = self.together(
            lambda: self._decide(folder, commit, FORWARD),
            lambda: self.store.get(f"{folder}/{commit.success.token}"),
        )
        # A late worker's delete of the old `_SUCCESS` may cancel even this upload.
        for _ in range(_SUCCESS_TRIES):
            if not state.startswith(FORWARD):
                return
            named = state.removeprefix(FORWARD)
            file = decode(named, PendingFile, self.store.name(gate)) if named else commit.success
            if file.upload:
                with suppress(LostFileError):
                    self._publish(folder, file)
                    if self._upload(folder, file).is_published(file.token):
                        return
            if content is None:
                raise self.lost(folder, commit.success)
            draft = self.start(folder, SUCCESS)
            draft.file.write(content)
            if self.store.swap(gate, state, wish := FORWARD + encode(draft.finish())):
                state = wish
            else:
                draft.discard()
                state = self.store.get(gate) or b""
        raise InfrastructureError(f"could not write {self.store.name(self.final(SUCCESS))}")

    def _publish(self, folder: str, file: PendingFile) -> None:
        upload = self._upload(folder, file)
        try:
            upload.complete(file.etags)
        except (FileNotFoundError, InfrastructureError) as error:
            if not upload.is_published(file.token):
                gone = isinstance(error, FileNotFoundError)
                raise self.lost(folder, file) if gone else error from None

    def _release(self, folder: str, commit: Commit | None, committed: Callable[[], bool]) -> None:
        published = commit.new if commit and committed() else []
        self._abort_all(folder, but={file.token for file in published})

    def _withdraw(self, folder: str, file: PendingFile) -> None:
        upload = self._upload(folder, file)
        if upload.size() is not None:
            upload.abort()
        if upload.is_published(file.token):
            self.store.delete(self.final(file.name))
