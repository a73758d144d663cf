"""Commit on S3, which cannot rename. No data is copied.

An attempt uploads each part to its final key and stops short of completing the upload, so nothing
shows. The commit completes the winners' uploads, `_SUCCESS` last. An upload completes only once
and not after it is aborted, which is what stops a worker that wakes up late.

A completed upload overwrites an old part for good. So a commit moves its gate from `open` to
`forward` before it replaces a file or writes `_SUCCESS`, and from then on clean-up finishes it
rather than undo it.

Deleting a key may cancel the uploads to it that began earlier. So that of `_SUCCESS` begins last,
and is completed only once the gate names it, after the word `forward`.
"""

from collections.abc import Callable, Collection
from contextlib import suppress

from mapreduce.errors import InfrastructureError
from mapreduce.storage.commit.committer import (
    COMMIT,
    SUCCESS,
    Committer,
    Draft,
    LostFileError,
    load,
    new_token,
)
from mapreduce.storage.commit.stored_files import Commit, StagedFile, decode, encode
from mapreduce.storage.s3.s3_store import S3Store
from mapreduce.storage.s3.s3_upload import Upload, UploadingFile

_OPEN, _FORWARD, _BACK = b"open", b"forward", b"back"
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

    def finish(self) -> StagedFile:
        self.file.finish()
        if not self.name:
            return StagedFile(self.token, self.file.size)
        upload = self.file.upload.id
        return StagedFile(self.token, self.file.size, self.name, upload, self.file.etags)

    def discard(self) -> None:
        self.file.discard()
        self._forget()


class UploadCommitter(Committer[S3Store]):
    parts_are_readable = False

    def start(self, stage: str, name: str = "") -> Draft:
        token = new_token()
        note = f"{stage}/{_NOTE}{token}"

        def leave_note(upload: Upload) -> None:
            self.store.put(note, encode(StagedFile(token, 0, name, upload.id)))

        file: UploadingFile
        if name:
            file = UploadingFile(self.store.upload(self.final(name)))
            file.upload.begin(token)
            try:
                leave_note(file.upload)
            except Exception:
                file.discard()
                raise
        else:
            file = self.store.create(f"{stage}/{token}", leave_note)
        return _UploadDraft(file, token, name, lambda: self.store.delete(note))

    def _upload(self, stage: str, file: StagedFile) -> Upload:
        path = self.final(file.name) if file.name else f"{stage}/{file.token}"
        return self.store.upload(path, file.upload)

    def is_staged(self, stage: str, file: StagedFile) -> bool:
        if file.upload:
            return self._upload(stage, file).size() == file.size
        return super().is_staged(stage, file)

    def prune(self, stage: str, keep: Collection[str]) -> None:
        self._abort_all(stage, but=keep)
        super().prune(stage, keep)

    def _abort_all(self, stage: str, but: Collection[str]) -> None:
        def abort(note: str) -> None:
            if file := load(self.store, f"{stage}/{note}", StagedFile):
                upload = self._upload(stage, file)
                if not (file.name == SUCCESS and upload.is_published(file.token)):
                    upload.abort()

        notes = [name for name in self.store.names(stage) if name.startswith(_NOTE)]
        self.each(abort, [note for note in notes if note.removeprefix(_NOTE) not in but])

    def open_gate(self, stage: str) -> str:
        gate = new_token()
        self.store.put(f"{stage}/{gate}", _OPEN)
        return gate

    def _decide(self, stage: str, commit: Commit, wish: bytes) -> bytes:
        """Where the gate points, once this worker has tried to move it. Empty if it is gone."""
        gate = f"{stage}/{commit.gate}"
        return wish if self.store.swap(gate, _OPEN, wish) else self.store.get(gate) or b""

    def commit(self, stage: str, commit: Commit) -> None:
        if commit.old and not self._decide(stage, commit, _FORWARD).startswith(_FORWARD):
            return
        if SUCCESS in commit.old:
            self._retire(SUCCESS, commit)
        self.each(lambda file: self._publish(stage, file), commit.new)
        overwritten = {SUCCESS, *(file.name for file in commit.new)}
        self.each(lambda name: self._retire(name, commit), commit.old.keys() - overwritten)
        self._publish_success(stage, commit)

    def _publish_success(self, stage: str, commit: Commit) -> None:
        gate = f"{stage}/{commit.gate}"
        # A late worker's delete of the old `_SUCCESS` may cancel even this upload.
        for _ in range(_SUCCESS_TRIES):
            state = self._decide(stage, commit, _FORWARD)
            if not state.startswith(_FORWARD):
                return
            named = state.removeprefix(_FORWARD)
            file = decode(named, StagedFile, self.store.name(gate)) if named else commit.success
            if file.upload:
                with suppress(LostFileError):
                    self._publish(stage, file)
                    if self._upload(stage, file).is_published(file.token):
                        return
            content = self.store.get(f"{stage}/{commit.success.token}")
            if content is None:
                raise self.lost(stage, commit.success)
            draft = self.start(stage, SUCCESS)
            draft.file.write(content)
            if not self.store.swap(gate, state, _FORWARD + encode(draft.finish())):
                draft.discard()
        raise InfrastructureError(f"could not write {self.store.name(self.final(SUCCESS))}")

    def _retire(self, name: str, commit: Commit) -> None:
        # Looked at first, since some stores ignore the condition of a delete.
        found = self.store.stat(self.final(name))
        if found and found.version == commit.old[name]:
            self.store.delete(self.final(name), found.version)

    def _publish(self, stage: str, file: StagedFile) -> None:
        upload = self._upload(stage, file)
        try:
            upload.complete(file.etags)
        except (FileNotFoundError, InfrastructureError) as error:
            if not upload.is_published(file.token):
                gone = isinstance(error, FileNotFoundError)
                raise self.lost(stage, file) if gone else error from None

    def undo(self, stage: str, committed: Callable[[], bool]) -> None:
        commit = load(self.store, f"{stage}/{COMMIT}", Commit)
        if commit and not committed():
            state = self._decide(stage, commit, _BACK)
            if state.startswith(_FORWARD):
                self._finish(stage, commit, committed)
            elif state == _BACK and not commit.old:
                self.each(lambda file: self._withdraw(stage, file), commit.new)
        self._remove_stage(stage, commit, committed)

    def _finish(self, stage: str, commit: Commit, committed: Callable[[], bool]) -> None:
        try:
            self.commit(stage, commit)
        except LostFileError as error:
            if committed():
                return
            # No later try would do better, and the list would stop every job that writes here.
            self._remove_stage(stage, commit, committed)
            raise LostFileError(
                f"{self.store.name(self.output)} holds old and new parts and no {SUCCESS}, because "
                f"{error}. The folder is free again: repeat that job to make it whole"
            ) from None

    def _remove_stage(
        self, stage: str, commit: Commit | None, committed: Callable[[], bool]
    ) -> None:
        if commit:
            self.store.delete(f"{stage}/{commit.gate}")
        published = commit.new if commit and committed() else []
        self._abort_all(stage, but={file.token for file in published})
        if commit:
            self.store.delete(f"{stage}/{COMMIT}")
        parent, _, name = stage.rpartition("/")
        self.store.remove(parent, [name])

    def _withdraw(self, stage: str, file: StagedFile) -> None:
        upload = self._upload(stage, file)
        if upload.size() is not None:
            upload.abort()
        if upload.is_published(file.token):
            self.store.delete(self.final(file.name))
