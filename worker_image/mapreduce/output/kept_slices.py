"""The finished calls of one task, under `_temporary/slices/`, for any later attempt to replay.

Their folder is named for all that made them, and not for the job or the attempt. So a retry or
another run finds them, and changed code or input does not. A store that fails costs only time.
"""

import os
import re
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

import msgspec

from mapreduce.output.kept_work import pack_kept, unpack_kept
from mapreduce.output.opening import output_folder
from mapreduce.output.output_folder import SLICES, OutputFolder
from mapreduce.output.stage_files import FAILURES
from mapreduce.protocol.remote import KeptRequest
from mapreduce.storage.commit.committer import SUCCESS
from mapreduce.task_context import TaskContext
from mapreduce.usercode.digest import digest

_OUTCOME_VERSION = 4
"""Raise it when a packed `Outcome`, or the numbering of a task's calls, changes."""
_NAME = re.compile(r"([0-9]+)-[0-9a-f]+")

Outcomes = dict[int, bytes]
"""By the number of the call in its task."""


class SliceFolder:
    def __init__(self, output: OutputFolder, key: str, *, synced: bool = True) -> None:
        self._output, self._store = output, output.store
        self._put = output.store.put if synced else output.store.put_unsynced
        self._folder = f"{output.temporary}/{SLICES}/{key}"

    def names(self) -> list[str]:
        return self._store.names(self._folder)

    def read(self, name: str) -> Outcomes:
        return unpack_kept(self._store.get(f"{self._folder}/{name}") or b"", Outcomes) or {}

    def write(self, name: str, outcomes: Outcomes) -> None:
        with self._adding(name) as path:
            self._put(path, pack_kept(outcomes))

    def link(self, name: str, file: str) -> bool:
        """Keep a file as it is, without a copy. That takes a store on the file's own disk."""
        if target := self.path_on_disk(name):
            with suppress(OSError), self._adding(name):
                os.link(file, target)
                return True
        return False

    def path_on_disk(self, name: str) -> str | None:
        return self._store.path_on_disk(f"{self._folder}/{name}")

    @contextmanager
    def _adding(self, name: str) -> Iterator[str]:
        output, store, slices = self._output, self._store, f"{self._output.temporary}/{SLICES}"
        store.make_folder(slices)
        store.make_folder(self._folder)
        yield f"{self._folder}/{name}"
        if output.commit_right() is None and store.stat(f"{output.path}/{SUCCESS}"):
            # A commit's clean-up may have passed, and will not come back for this.
            store.remove(self._folder, [name])
            for folder in (self._folder, slices, output.temporary):
                store.remove_if_empty(folder)

    def answer(self, request: KeptRequest) -> bytes:
        if request.outcomes:
            self.write(request.name, request.outcomes)
            return b""
        return msgspec.msgpack.encode(self.read(request.name) if request.name else self.names())


class RemoteSliceFolder:
    """For a worker that cannot mount the output, and so asks one on the node that does."""

    def __init__(self, ask: Callable[[KeptRequest], bytes], node: str, key: str) -> None:
        self._ask, self._request = ask, partial(KeptRequest, node, key)

    def names(self) -> list[str]:
        return msgspec.msgpack.decode(self._ask(self._request()), type=list[str])

    def read(self, name: str) -> Outcomes:
        return msgspec.msgpack.decode(self._ask(self._request(name)), type=Outcomes)

    def write(self, name: str, outcomes: Outcomes) -> None:
        self._ask(self._request(name, outcomes))

    def link(self, name: str, file: str) -> bool:
        return False

    def path_on_disk(self, name: str) -> None:
        return None


def slice_folder(
    context: TaskContext, *made_by: object, synced: bool = True
) -> SliceFolder | RemoteSliceFolder:
    return slice_folder_named(context, digest((_OUTCOME_VERSION, *made_by)), synced=synced)


def slice_folder_named(
    context: TaskContext, key: str, *, synced: bool = True
) -> SliceFolder | RemoteSliceFolder:
    if context.settings.writes_output or context.slices is None:
        return SliceFolder(output_folder(context), key, synced=synced)
    assert context.job_plan is not None
    return RemoteSliceFolder(context.slices.request_kept, context.job_plan.output_node, key)


class KeptSlices:
    def __init__(self, folder: SliceFolder | RemoteSliceFolder) -> None:
        self._folder = folder
        self._unread: list[tuple[int, str]] = []
        with suppress(*FAILURES):
            matches = filter(None, map(_NAME.fullmatch, folder.names()))
            self._unread = sorted(((int(match[1]), match[0]) for match in matches), reverse=True)

    @property
    def has_unread(self) -> bool:
        return bool(self._unread)

    def read_up_to(self, number: int) -> Outcomes:
        """The slices that start no later than this call, and have not been read yet."""
        outcomes: Outcomes = {}
        while self._unread and self._unread[-1][0] <= number:
            with suppress(*FAILURES, msgspec.DecodeError):
                outcomes |= self._folder.read(self._unread.pop()[1])
        return outcomes

    def write(self, outcomes: Outcomes, *, under: int) -> None:
        with suppress(*FAILURES):
            self._folder.write(f"{under}-{secrets.token_hex(8)}", outcomes)
