"""The files of `format: files`, which the job's keys name and `_FILES` lists."""

from collections.abc import Collection, Iterable
from contextlib import suppress

import msgspec

from mapreduce.errors import JobError
from mapreduce.formats.write.files_output import FILE_LIST
from mapreduce.output.output_folder import OutputFolder
from mapreduce.output.stage_files import StageFiles
from mapreduce.storage.commit.committer import folders_of
from mapreduce.storage.commit.stored_files import Part


class _FileList(msgspec.Struct):
    files: list[str]


def _add_names(seen: set[str], names: Iterable[str], where: str) -> None:
    for name in names:
        if name in seen:
            raise JobError(f"{where} the key {name!r}, and each file may be written only once")
        seen.add(name)


class NamedFiles:
    """What one attempt writes. Like a part, each file shows only at the commit."""

    def __init__(self, files: StageFiles) -> None:
        self._files = files
        self._names: set[str] = set()
        self.parts: list[Part] = []

    def add(self, chunk: list[tuple[str, bytes]]) -> None:
        _add_names(self._names, (name for name, _ in chunk), "two pairs have")
        self.parts += map(Part, self._files.put_each(chunk))


def file_list(names: list[str]) -> bytes:
    """The content of `_FILES`, if all tasks' files can stand side by side."""
    seen: set[str] = set()
    _add_names(seen, names, "two tasks wrote")
    for name in sorted(seen & folders_of(seen)):
        raise JobError(f"the key {name!r} names a file, and other keys need it as a folder")
    return msgspec.json.encode(_FileList(sorted(names))) + b"\n"


def former_files(output: OutputFolder) -> set[str]:
    """What the last job here wrote with `format: files`, and its list of them."""
    with suppress(msgspec.DecodeError):
        data = output.store.get(f"{output.path}/{FILE_LIST}") or b""
        return {FILE_LIST, *msgspec.json.decode(data, type=_FileList).files}
    return set()


def versions_of(output: OutputFolder, ours: Collection[str], new: set[str]) -> dict[str, str]:
    """Those of `ours` that are still there. Fails if anything else is in a new file's way."""
    needed = folders_of(new)
    folders, versions = needed | folders_of(ours), {}

    def in_the_way(path: str, what: str) -> JobError:
        return JobError(
            f"{output.name}/{path} is {what}: move or remove it, or choose another output.path"
        )

    def wanted(path: str, is_folder: bool) -> bool:
        if is_folder and path in new:
            raise in_the_way(path, "a folder, and a key names it as a file")
        return path in folders if is_folder else path in ours or path in new or path in needed

    for info in output.store.walk(output.path or "/", wanted, follow_links=False):
        if info.path in needed:
            raise in_the_way(info.path, "a file or a link, and keys need it as a folder")
        if info.path not in ours:
            raise in_the_way(info.path, "not from an earlier job here, so it is not replaced")
        versions[info.path] = info.version
    return versions
