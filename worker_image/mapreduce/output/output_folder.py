"""One job's view of its output folder."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import msgspec

from mapreduce.errors import JobError
from mapreduce.protocol.plan import InputFile
from mapreduce.protocol.work import JobIdentity
from mapreduce.storage.commit.committer import COMMIT, SUCCESS, load
from mapreduce.storage.commit.stored_files import Commit, CommitRight, PendingFile, SealedStage
from mapreduce.storage.store import Store

SEALED = "sealed"
KEPT = "kept"
"""A list that was sealed before a retry. The retry may seal the same stage afresh."""
OWNER = "_temporary/owner"
COMMIT_RIGHT = "claim"
"""The file that is there while the job may commit."""
SLICES = "slices"
"""The folder of finished calls. It is no job's own, so it outlives a failed one."""
MADE = "made"
"""How many folders the job had to make to reach its output folder."""

_LIST_NAME = re.compile(f"({SEALED}|{KEPT})-([0-9]+)-([0-9]+)-([0-9]+)")


class StageList(NamedTuple):
    """The name of a sealed stage's list of files."""

    stage: int
    step: int
    round: int
    state: str = SEALED

    @property
    def name(self) -> str:
        return f"{self.state}-{self.stage}-{self.step}-{self.round}"


class _SuccessMarker(msgspec.Struct):
    uid: str


class OutputFolder:
    def __init__(self, store: Store, path: str, uid: str, tick: Callable[[], None]) -> None:
        self.store = store
        self.path = path.rstrip("/")
        self.name = store.name(self.path)
        self.uid = uid
        self.temporary = f"{self.path}/_temporary"
        self.owner_path = f"{self.path}/{OWNER}"
        self.workspace = f"{self.temporary}/{uid}"
        self.committer = store.committer(self.path, tick)
        self.together = self.committer.together
        self._is_committed = False

    def of_job(self, uid: str) -> "OutputFolder":
        return OutputFolder(self.store, self.path, uid, self.committer.tick)

    def stage_folder(self, stage: int) -> str:
        return f"{self.workspace}/stage-{stage}"

    def pending(self, stage: int, file: PendingFile) -> InputFile:
        return InputFile(self.store.name(f"{self.stage_folder(stage)}/{file.token}"), file.size)

    def stage_folders(self) -> list[str]:
        names = self.store.names(self.workspace)
        return [f"{self.workspace}/{name}" for name in names if name.startswith("stage-")]

    def unsealed_stage_folders(self) -> list[str]:
        names = self.store.names(self.workspace)
        sealed = {f"stage-{match[2]}" for match in map(_LIST_NAME.fullmatch, names) if match}
        stages = (name for name in names if name.startswith("stage-") and name not in sealed)
        return [f"{self.workspace}/{name}" for name in stages]

    def unfinished_commit(self) -> tuple[str, Commit] | None:
        """The stage's folder and its list, if a commit has begun and `_SUCCESS` is not written."""
        for stage in self.stage_folders():
            if commit := load(self.store, f"{stage}/{COMMIT}", Commit):
                return None if self.is_committed() else (stage, commit)
        return None

    def receipt_path(self, stage: int, task: int, worker: str, input_digest: int) -> str:
        return f"{self.stage_folder(stage)}/receipt-{task}-{worker}-{input_digest:x}"

    def owner(self) -> tuple[JobIdentity, bytes] | None:
        data = self.store.get(self.owner_path)
        if data is None:
            return None
        try:
            return msgspec.json.decode(data, type=JobIdentity), data
        except msgspec.DecodeError:
            raise JobError(
                f"{self.store.name(self.owner_path)} does not name a job: "
                "remove it if nothing is writing there"
            ) from None

    def commit_right(self) -> CommitRight | None:
        return load(self.store, f"{self.workspace}/{COMMIT_RIGHT}", CommitRight)

    def require_commit_right(self) -> None:
        owner, commit_right = self.together(self.owner, self.commit_right)
        if owner and owner[0].uid != self.uid:
            raise JobError(f"the job {owner[0].name} has taken over the output folder {self.name}")
        if owner is None or commit_right is None:
            raise self.commit_right_lost()

    def commit_right_lost(self) -> JobError:
        return JobError(
            f"the job no longer holds its output folder: {self.store.name(self.workspace)} "
            "was removed"
        )

    def success_content(self) -> bytes:
        return msgspec.json.encode(_SuccessMarker(self.uid)) + b"\n"

    def is_committed(self) -> bool:
        """A commit is never undone, so once this is true the store is not asked again."""
        if not self._is_committed:
            with suppress(msgspec.DecodeError):
                data = self.store.get(f"{self.path}/{SUCCESS}") or b""
                self._is_committed = msgspec.json.decode(data, type=_SuccessMarker).uid == self.uid
        return self._is_committed

    def stage_lists(self) -> list[StageList]:
        """The current list of each sealed stage, in order."""
        found = sorted(
            StageList(int(match[2]), int(match[3]), int(match[4]), match[1])
            for match in map(_LIST_NAME.fullmatch, self.store.names(self.workspace))
            if match
        )
        # "sealed" sorts after "kept", and so replaces it.
        return list({listed.stage: listed for listed in found}.values())

    def sealed(self, listed: StageList) -> SealedStage | None:
        return load(self.store, f"{self.workspace}/{listed.name}", SealedStage)
