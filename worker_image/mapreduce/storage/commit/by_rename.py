"""Commit on a store that can rename.

Every move goes into or out of a folder that is renamed as soon as its step is over, so a worker
that wakes up late finds no such folder and moves nothing. The gate folder's name is the state:

    retiring    old files move into it
    publishing  new files move to the output or, once the stage is being undone, into it
    restoring   old files move back to the output
"""

from collections.abc import Callable, Iterable
from posixpath import dirname

from msgspec.structs import replace

from mapreduce.storage.commit.committer import (
    COMMIT,
    SUCCESS,
    Committer,
    folders_of,
    load,
    new_token,
)
from mapreduce.storage.commit.stored_files import Commit, PendingFile
from mapreduce.storage.store import RenamingStore

_UNDONE = ".undone-"


class RenameCommitter(Committer[RenamingStore]):
    def open_gate(self, folder: str) -> str:
        gate = new_token()
        self.store.make_folder(f"{folder}/{gate}.retiring")
        return gate

    def commit(self, folder: str, commit: Commit) -> None:
        gate = f"{folder}/{commit.gate}"
        for number, name in enumerate(commit.old):
            self.store.move(self.final(name), f"{gate}.retiring/old-{number}")
            self.tick()
        if commit.old:
            self.store.sync_folder(f"{gate}.retiring")
            self._sync(commit.old)
        self.store.move(f"{gate}.retiring", f"{gate}.publishing")
        self.store.sync_folder(folder)
        if not self._is_publishing(folder, commit):
            return
        names = [file.name for file in commit.new]
        made = {f for f in sorted(folders_of(names)) if self.store.make_folder(self.final(f))}
        if not self._is_publishing(folder, commit):
            self._remove_empty(made)
            return
        self.each(lambda file: self._publish(folder, file), commit.new)
        self._remove_empty(folders_of(commit.old) - folders_of(names))
        self._sync(names)
        self._publish(folder, replace(commit.success, name=SUCCESS))
        self.store.sync_folder(self.output)

    def _is_publishing(self, folder: str, commit: Commit) -> bool:
        return f"{commit.gate}.publishing" in self.store.names(folder)

    def _publish(self, folder: str, file: PendingFile) -> None:
        if not self.store.move(f"{folder}/{file.token}", self.final(file.name)):
            found = self.store.stat(self.final(file.name))
            if found is None or found.size != file.size:
                raise self.lost(folder, file)

    def _sync(self, names: Iterable[str]) -> None:
        self.each(self.store.sync_folder, {dirname(self.final(name)) for name in names})

    def _remove_empty(self, folders: set[str]) -> None:
        for folder in sorted(folders, reverse=True):
            self.store.remove_if_empty(self.final(folder))

    def undo(self, folder: str, committed: Callable[[], bool]) -> None:
        parent, _, name = folder.rpartition("/")
        stage_name = name.partition(_UNDONE)[0]
        if name == stage_name:
            self.store.move(folder, f"{folder}{_UNDONE}{new_token()}")
        # Another worker may have renamed it, so look for it rather than trust our own name.
        for name in self.store.names(parent):
            if name.startswith(stage_name + _UNDONE):
                commit = load(self.store, f"{parent}/{name}/{COMMIT}", Commit)
                if commit and not committed():
                    self._roll_back(f"{parent}/{name}", commit)
                self.store.remove(f"{parent}/{name}", [COMMIT])
                self.store.remove(parent, [name])

    def _roll_back(self, folder: str, commit: Commit) -> None:
        gate = f"{folder}/{commit.gate}"
        present = set(self.store.names(folder))
        if f"{commit.gate}.publishing" in present:
            for file in commit.new:
                if file.token not in present:
                    self.store.move(self.final(file.name), f"{gate}.publishing/{file.token}")
                    self.tick()
        for state in ("retiring", "publishing"):
            self.store.move(f"{gate}.{state}", f"{gate}.restoring")
        retired = set(self.store.names(f"{gate}.restoring"))
        for number, name in reversed(list(enumerate(commit.old))):
            if f"old-{number}" in retired:
                self.store.make_folders(dirname(self.final(name)))
                self.store.move(f"{gate}.restoring/old-{number}", self.final(name))
                self.tick()
        self._remove_empty(folders_of(file.name for file in commit.new) - folders_of(commit.old))
        self._sync(commit.old)
