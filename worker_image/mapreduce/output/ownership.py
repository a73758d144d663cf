"""Taking an output folder, and giving it up."""

import re
from collections.abc import Callable
from contextlib import suppress
from posixpath import dirname

import msgspec

from mapreduce.errors import InfrastructureError, JobError, OutputOwnedError
from mapreduce.output.output_folder import COMMIT_RIGHT, KEPT, MADE, SEALED, SLICES, OutputFolder
from mapreduce.protocol.work import JobIdentity
from mapreduce.storage.commit.stored_files import CommitRight, encode

_OWNER_TRIES = 5
_UID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def take(
    output: OutputFolder,
    job: JobIdentity,
    retry: int,
    *,
    check: Callable[[], None],
    ended_owner: str,
) -> None:
    """`check` may refuse what the folder holds, once no other job can change it."""
    store = output.store
    committed, is_file = output.together(
        output.is_committed, lambda: output.path and store.stat(output.path)
    )
    # A job can fail after its commit. Its retry needs the right, and its last seal finds it done.
    if committed and not retry:
        return
    if is_file:
        raise JobError(f"output.path must be a folder, and {output.name} is a file")
    identity, made = _become_owner(output, job, ended_owner)
    # Listed before the right is read: what a repeat of this task finds later is not left over.
    leftovers, uids = output.together(output.unsealed_stage_folders, lambda: _workspaces(output))
    others = [output.of_job(uid) for uid in uids if uid != output.uid]
    commit_right = output.commit_right()
    if commit_right is None:
        try:
            store.require_conditional_writes(output.owner_path, identity)
            _undo(output, leftovers)
            for other in others:
                _stop(other)
            committed = output.is_committed()
            if committed and not retry:
                _release(output, identity, made)
                return
            if not committed:
                check()
        except JobError:
            if output.commit_right() is None:
                _release(output, identity, made)
                raise
        store.make_folder(output.workspace)
        made = max([made, *map(_folders_made, others)])
        if made:
            store.put(f"{output.workspace}/{MADE}", b"%d" % made)
        for other in others:
            _remove_workspace(other)
    if commit_right is None or commit_right.retry < retry:
        store.put(f"{output.workspace}/{COMMIT_RIGHT}", encode(CommitRight(retry)))


def _become_owner(output: OutputFolder, job: JobIdentity, ended_owner: str) -> tuple[bytes, int]:
    """Return what the owner's file holds, and how many folders were made to reach the output."""
    store, identity, made = output.store, msgspec.json.encode(job), 0
    for _ in range(_OWNER_TRIES):
        # The last owner may be removing its `_temporary` at this moment.
        with suppress(FileNotFoundError):
            made = max(made, store.make_folders(output.temporary) - 1)
            found = output.owner()
            if found is None:
                if store.put_new(output.owner_path, identity):
                    return identity, made
                continue
            owner, content = found
            if owner.uid == job.uid:
                return content, made
            _require_ended(output, owner, content, ended_owner)
            if store.swap(output.owner_path, content, identity):
                return identity, made
    raise InfrastructureError(f"could not create {store.name(output.owner_path)}")


def _require_ended(output: OutputFolder, owner: JobIdentity, content: bytes, ended: str) -> None:
    if owner.uid != ended and not output.of_job(owner.uid).is_committed():
        name = f"{owner.namespace}/{owner.name}".lstrip("/")
        raise OutputOwnedError(
            f"the job {name} is writing to {output.name}: "
            "wait for it to end, or choose another output.path",
            content,
        )


def undo_stopped_commit(output: OutputFolder, retry: int, ended_owner: str) -> None:
    """Do the clean-up of an earlier job, or try of this one, that ended during its commit."""
    found = output.owner()
    if found is None:
        return
    earlier = output.of_job(found[0].uid)
    commit_right = earlier.commit_right()
    is_this_job = earlier.uid == output.uid
    if (
        is_this_job and commit_right and commit_right.retry >= retry
    ) or not earlier.unfinished_commit():
        return
    if not is_this_job:
        _require_ended(output, *found, ended_owner)
    give_up(earlier, commit_right.retry if commit_right else 0, keep_sealed=True)


def give_up(output: OutputFolder, retry: int, *, keep_sealed: bool) -> None:
    """Remove what the job wrote and did not commit, and free the folder for others."""
    owner, commit_right, made = output.together(
        output.owner, output.commit_right, lambda: _folders_made(output)
    )
    if (owner and owner[0].uid != output.uid) or (commit_right and commit_right.retry > retry):
        return
    identity = owner and owner[1]
    _stop(output)
    if output.is_committed():
        drop_slices(output)
    if keep_sealed and (lists := output.stage_lists()):
        for listed in lists:
            sealed = output.sealed(listed)
            if sealed and listed.state == SEALED:
                kept = listed._replace(state=KEPT)
                output.store.put(f"{output.workspace}/{kept.name}", encode(sealed))
                output.store.remove(output.workspace, [listed.name])
        _release(output, identity, 0)
    else:
        _remove_workspace(output)
        _release(output, identity, made)


def drop_slices(output: OutputFolder) -> None:
    output.store.remove(output.temporary, [SLICES])


def _workspaces(output: OutputFolder) -> list[str]:
    """The UIDs with a folder here. Hadoop and Spark use `_temporary/0`, which is not ours."""
    names = output.store.names(output.temporary)
    return [name for name in names if _UID.fullmatch(name)]


def _folders_made(output: OutputFolder) -> int:
    return int(output.store.get(f"{output.workspace}/{MADE}") or 0)


def _undo(output: OutputFolder, stages: list[str]) -> None:
    for stage in stages:
        output.committer.undo(stage, output.is_committed)


def _stop(output: OutputFolder) -> None:
    output.store.remove(output.workspace, [COMMIT_RIGHT])
    _undo(output, output.unsealed_stage_folders())


def _remove_workspace(output: OutputFolder) -> None:
    _undo(output, output.stage_folders())
    output.store.remove(output.temporary, [output.uid])


def _release(output: OutputFolder, identity: bytes | None, folders_made: int) -> None:
    if identity:
        output.store.swap(output.owner_path, identity, None)
    folder = output.temporary
    for _ in range(folders_made + 1):
        output.store.remove_if_empty(folder)
        folder = dirname(folder)
