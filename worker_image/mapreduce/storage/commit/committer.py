"""The part of the commit that differs from store to store."""

import operator
import secrets
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable
from pathlib import PurePosixPath
from posixpath import dirname
from typing import Any, Generic, TypeVar

from mapreduce.errors import JobError
from mapreduce.storage.commit.stored_files import Commit, Document, PendingFile, decode
from mapreduce.storage.store import Item, NewFile, Result, Store

SUCCESS = "_SUCCESS"
COMMIT = "commit"

StoreKind = TypeVar("StoreKind", bound=Store, covariant=True)


def new_token() -> str:
    return secrets.token_hex(12)


def folders_of(names: Iterable[str]) -> set[str]:
    """Every folder on the way to any of these files."""
    direct = {dirname(name) for name in names} - {""}
    return direct | {str(above) for name in direct for above in PurePosixPath(name).parents[:-1]}


def load(store: Store, path: str, kind: type[Document]) -> Document | None:
    data = store.get(path)
    return None if data is None else decode(data, kind, store.name(path))


class LostFileError(JobError):
    """A pending file is gone, or is not whole."""


class Draft:
    """A file that an attempt is writing."""

    def __init__(self, file: NewFile, token: str, name: str) -> None:
        self.file = file
        self.token = token
        self.name = name

    def finish(self) -> PendingFile:
        self.file.finish()
        return PendingFile(self.token, self.file.size, self.name)

    def discard(self) -> None:
        self.file.discard()


class Committer(ABC, Generic[StoreKind]):
    """Each method can be repeated after a crash, and run by two workers at once.

    `folder` is the path of a stage's folder.
    """

    def __init__(self, store: StoreKind, output: str, tick: Callable[[], None]) -> None:
        self.store = store
        self.output = output
        self.tick = tick

    def final(self, name: str) -> str:
        return f"{self.output}/{name}"

    def each(self, action: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        results = []
        for result in self.store.each(action, items):
            self.tick()
            results.append(result)
        return results

    def together(self, *requests: Callable[[], Any]) -> list[Any]:
        """The answers to requests whose order does not matter. Of failures, the first is raised."""
        return self.each(operator.call, requests)

    def start(self, folder: str, name: str = "", *, readable: bool = False) -> Draft:
        """Begin a file that will be `name` in the output or, with no name, only read back.

        One with a name can be read before the commit, under its token, if it is `readable`.
        """
        token = new_token()
        return Draft(self.store.create(f"{folder}/{token}"), token, name)

    def check(self, folder: str, files: Iterable[PendingFile]) -> None:
        """Fail unless each file is there, whole."""

        def check_one(file: PendingFile) -> None:
            if not self.is_pending(folder, file):
                raise self.lost(folder, file)

        self.each(check_one, files)

    def is_pending(self, folder: str, file: PendingFile) -> bool:
        found = self.store.stat(f"{folder}/{file.token}")
        return found is not None and found.size == file.size

    def lost(self, folder: str, file: PendingFile) -> LostFileError:
        return LostFileError(
            f"{file.name or 'a file'} that the job wrote under {self.store.name(folder)} "
            "was removed or changed before the commit"
        )

    def prune(self, folder: str, keep: Collection[str]) -> None:
        """Remove all but the named files from a stage's folder."""
        self.store.remove(folder, [name for name in self.store.names(folder) if name not in keep])

    @abstractmethod
    def open_gate(self, folder: str) -> str:
        """Make what `Commit.gate` names."""

    @abstractmethod
    def commit(self, folder: str, commit: Commit) -> None:
        """Put the new files in place of the old, `_SUCCESS` last, unless `undo` got there first."""

    @abstractmethod
    def undo(self, folder: str, committed: Callable[[], bool]) -> None:
        """Stop any commit of the stage, leave the output whole, and remove the stage's folder."""
