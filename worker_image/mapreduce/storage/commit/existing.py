"""What an output folder already holds, and which of it a commit replaces."""

import re
from collections.abc import Collection
from posixpath import dirname

from mapreduce.errors import JobError
from mapreduce.storage.commit.committer import SUCCESS
from mapreduce.storage.store import Store

SKIPPED = "_skipped"

# Hadoop's and Spark's names too, since a job may replace their output.
_PART = re.compile(r"part-([mr]-)?[0-9]{5,}([.-].*)?")


def _is_hidden(path: str) -> bool:
    return any(name.startswith(("_", ".")) for name in path.split("/"))


def _holds_files(store: Store, output: str, example: str) -> JobError:
    return JobError(
        f"the output folder {store.name(output)} already holds files, such as {example}: "
        "choose another output.path, or set output.ifExists to replace"
    )


def require_empty(store: Store, output: str) -> None:
    def counts(path: str, is_folder: bool) -> bool:
        return path == SUCCESS or not _is_hidden(path)

    for entry in store.walk(output or "/", counts, follow_links=False):
        raise _holds_files(store, output, entry.path)


def files_to_retire(
    store: Store, output: str, if_exists: str, written: Collection[str]
) -> dict[str, str]:
    """The old `_SUCCESS` and then the old parts, with their versions, given the folders written."""

    def wanted(path: str, is_folder: bool) -> bool:
        name = path.rpartition("/")[2]
        if is_folder:
            return path == SKIPPED or not _is_hidden(path)
        return name == SUCCESS or _PART.fullmatch(name) is not None

    found = sorted(store.walk(output or "/", wanted, follow_links=False))
    # A subfolder with a _SUCCESS of its own is another job's output.
    foreign = tuple(e.path.removesuffix(SUCCESS) for e in found if e.path.endswith(f"/{SUCCESS}"))

    def is_replaced(path: str) -> bool:
        if path.endswith(SUCCESS):
            return False
        if dirname(path) in written or dirname(path) == SKIPPED:
            return True
        return if_exists != "replaceFolders" and not path.startswith(foreign)

    old = {entry.path: entry.version for entry in found if entry.path == SUCCESS}
    old |= {entry.path: entry.version for entry in found if is_replaced(entry.path)}
    if if_exists == "fail":
        for path in old:
            if dirname(path) != SKIPPED:
                raise _holds_files(store, output, path)
    return old
