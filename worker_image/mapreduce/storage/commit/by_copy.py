"""Commit on Google's and Azure's stores, which copy an object without sending it anywhere.

An attempt writes its parts in the stage's folder, and the commit copies the winners' to their
final names. A worker that wakes up late is stopped twice: clean-up removes what it would copy, and
a copy replaces only the version that the worker saw.
"""

from contextlib import suppress
from posixpath import basename

from msgspec.structs import replace

from mapreduce.errors import InfrastructureError
from mapreduce.storage.cloud.cloud_store import CloudStore, StoredObject
from mapreduce.storage.commit.committer import SUCCESS
from mapreduce.storage.commit.one_way import FORWARD, OneWayCommitter
from mapreduce.storage.commit.stored_files import Commit, PendingFile
from mapreduce.storage.object_store import ABSENT
from mapreduce.storage.store import VersionError

_COPY_TRIES = 4


def _is_copy_of(found: StoredObject, file: PendingFile) -> bool:
    return found.first_name == basename(file.token)


class CopyCommitter(OneWayCommitter[CloudStore]):
    def _publish(self, folder: str, file: PendingFile) -> None:
        source, target = f"{folder}/{file.token}", self.final(file.name)
        is_gone = False
        for _ in range(_COPY_TRIES):
            found = self.store.describe(target)
            if found and _is_copy_of(found, file) and found.is_whole:
                return
            if is_gone:
                raise self.lost(folder, file)
            try:
                with suppress(VersionError):  # Another committer may be doing the same.
                    self.store.copy(source, target, found.version if found else ABSENT, self.tick)
            except FileNotFoundError:
                is_gone = True
        raise InfrastructureError(f"could not write {self.store.name(target)}")

    def _publish_success(self, folder: str, commit: Commit) -> None:
        if self._decide(folder, commit, FORWARD) == FORWARD:
            self._publish(folder, replace(commit.success, name=SUCCESS))

    def _can_withdraw(self, commit: Commit) -> bool:
        """A copy that is under way cannot be stopped, and would arrive after the clean-up."""
        return False
