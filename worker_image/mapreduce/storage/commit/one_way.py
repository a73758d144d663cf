"""Commit on a store that cannot rename, where a new part overwrites an old one for good.

So a commit moves its gate from `open` to `forward` before it replaces a file or writes `_SUCCESS`,
and from then on clean-up finishes it rather than undo it.
"""

from abc import abstractmethod
from collections.abc import Callable
from typing import TypeVar

from mapreduce.storage.commit.committer import (
    COMMIT,
    SUCCESS,
    Committer,
    LostFileError,
    load,
    new_token,
)
from mapreduce.storage.commit.stored_files import Commit, PendingFile
from mapreduce.storage.object_store import ObjectStore

_OPEN, FORWARD, _BACK = b"open", b"forward", b"back"

Objects = TypeVar("Objects", bound=ObjectStore, covariant=True)


class OneWayCommitter(Committer[Objects]):
    @abstractmethod
    def _publish(self, folder: str, file: PendingFile) -> None: ...

    @abstractmethod
    def _publish_success(self, folder: str, commit: Commit) -> None:
        """Only once the gate points forward."""

    def _can_withdraw(self, commit: Commit) -> bool:
        """If not, the gate must point forward before any file is published."""
        return not commit.old

    def _withdraw(self, folder: str, file: PendingFile) -> None:
        """Keep the file from being published, and remove it if it has been."""

    def _release(self, folder: str, commit: Commit | None, committed: Callable[[], bool]) -> None:
        """Free whatever the stage holds outside its folder."""

    def open_gate(self, folder: str) -> str:
        gate = new_token()
        self.store.put(f"{folder}/{gate}", _OPEN)
        return gate

    def _decide(self, folder: str, commit: Commit, wish: bytes) -> bytes:
        """Where the gate points, once this worker has tried to move it. Empty if it is gone."""
        gate = f"{folder}/{commit.gate}"
        return wish if self.store.swap(gate, _OPEN, wish) else self.store.get(gate) or b""

    def commit(self, folder: str, commit: Commit) -> None:
        is_one_way = not self._can_withdraw(commit)
        if is_one_way and not self._decide(folder, commit, FORWARD).startswith(FORWARD):
            return
        if SUCCESS in commit.old:
            self._retire(SUCCESS, commit)
        self.each(lambda file: self._publish(folder, file), commit.new)
        overwritten = {SUCCESS, *(file.name for file in commit.new)}
        self.each(lambda name: self._retire(name, commit), commit.old.keys() - overwritten)
        self._publish_success(folder, commit)

    def _retire(self, name: str, commit: Commit) -> None:
        # Looked at first, since some stores ignore the condition of a delete.
        found = self.store.stat(self.final(name))
        if found and found.version == commit.old[name]:
            self.store.delete(self.final(name), found.version)

    def undo(self, folder: str, committed: Callable[[], bool]) -> None:
        commit = load(self.store, f"{folder}/{COMMIT}", Commit)
        if commit and not committed():
            state = self._decide(folder, commit, _BACK)
            if state.startswith(FORWARD):
                self._finish(folder, commit, committed)
            elif state == _BACK and self._can_withdraw(commit):
                self.each(lambda file: self._withdraw(folder, file), commit.new)
        self._remove_stage(folder, commit, committed)

    def _finish(self, folder: str, commit: Commit, committed: Callable[[], bool]) -> None:
        try:
            self.commit(folder, commit)
        except LostFileError as error:
            if committed():
                return
            # No later try would do better, and the list would stop every job that writes here.
            self._remove_stage(folder, commit, committed)
            raise LostFileError(
                f"{self.store.name(self.output)} holds old and new parts and no {SUCCESS}, because "
                f"{error}. The folder is free again: repeat that job to make it whole"
            ) from None

    def _remove_stage(
        self, folder: str, commit: Commit | None, committed: Callable[[], bool]
    ) -> None:
        if commit:
            self.store.delete(f"{folder}/{commit.gate}")
        self._release(folder, commit, committed)
        if commit:
            self.store.delete(f"{folder}/{COMMIT}")
        parent, _, name = folder.rpartition("/")
        self.store.remove(parent, [name])
