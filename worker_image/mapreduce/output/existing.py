"""What an output folder already holds, and which of it a commit replaces."""

import re
from collections.abc import Collection
from posixpath import basename, dirname

from mapreduce.errors import JobError
from mapreduce.formats.write.files_output import FILE_LIST
from mapreduce.output.named_files import former_files, versions_of
from mapreduce.output.output_folder import OWNER, OutputFolder
from mapreduce.output.overlaps import refuse_outer_output, refuse_same_names, shared_folder
from mapreduce.spec import Output
from mapreduce.storage.commit.committer import SUCCESS, folders_of
from mapreduce.storage.store import FileInfo

SKIPPED = "_skipped"

# Hadoop's and Spark's names too, since a job may replace their output.
_PART = re.compile(r"part-([mr]-)?[0-9]{5,}([.-].*)?")
_FOREIGN_PART = re.compile(r"part[-.][0-9].*")
_FORMAT = re.compile(r"\.(csv|tsv|jsonl|parquet|arrow|tar|pairs)(?=(\.(gz|bz2|xz|zst))?$)")
_MARK = re.compile(f"(.+)/({SUCCESS}|{OWNER})", re.DOTALL)


def _is_hidden(path: str) -> bool:
    return any(name.startswith(("_", ".")) for name in path.split("/"))


def _is_part(path: str) -> bool:
    return _PART.fullmatch(basename(path)) is not None


def _format_of(name: str) -> str:
    return match[1] if (match := _FORMAT.search(name)) else ""


class ExistingOutput:
    """One listing of the folder. Fails if it holds the parts of an output that lies around it."""

    def __init__(self, output: OutputFolder, spec: Output, extension: str) -> None:
        self._output, self._spec, self._format = output, spec, _format_of(extension)
        self._folders: list[str] = []
        self._former: set[str] = set()
        self._former, found = output.together(
            lambda: former_files(output),
            lambda: sorted(output.store.walk(output.path or "/", self._wanted, follow_links=False)),
        )
        self._inner = {m[1]: m[0] for info in found if (m := _MARK.fullmatch(info.path))}
        """Each subfolder that is another job's output, and the file that shows it."""
        self._success = [info for info in found if info.path == SUCCESS]
        self._data = [e for e in found if self._is_data(e.path) and not self._inner_of(e.path)]
        """The files that readers take for this output's parts, and its skipped records."""
        has_parts = any(_is_part(info.path) for info in self._data)
        refuse_outer_output(output, has_unmarked_parts=has_parts and not self._success)

    def _wanted(self, path: str, is_folder: bool) -> bool:
        if not is_folder:
            return path == SUCCESS or self._is_data(path) or bool(_MARK.fullmatch(path))
        if _is_hidden(path):
            return path == SKIPPED or path.endswith(f"/{dirname(OWNER)}")
        self._folders.append(path)
        return True

    def _is_data(self, path: str) -> bool:
        if path in self._former:
            return False
        if _is_hidden(path):
            return dirname(path) == SKIPPED and _is_part(path)
        is_named_so = _is_part(path) or _FOREIGN_PART.fullmatch(basename(path))
        return bool(is_named_so or (self._format and _format_of(path) == self._format))

    def _inner_of(self, path: str) -> str:
        """The other job's output that holds `path`, if there is one."""
        return min(folders_of([path]) & self._inner.keys(), default="") if self._inner else ""

    def require_empty(self) -> None:
        def counts(path: str, is_folder: bool) -> bool:
            return path == SUCCESS or not _is_hidden(path)

        for info in self._output.store.walk(self._output.path or "/", counts, follow_links=False):
            raise self._holds_files(info.path)

    def _holds_files(self, example: str) -> JobError:
        message = (
            f"the output folder {self._output.name} already holds files, such as {example}: "
            "choose another output.path, or set output.ifExists to "
        )
        if self._spec.folder:
            message += "replaceFolders, which replaces only the subfolders that this job writes"
        else:
            message += "replace"
        parts = [e.path for e in self._data if _is_part(e.path) and not _is_hidden(e.path)]
        if parts:
            message += f". replace would remove every part there ({len(parts):,})"
        if folders := sorted({dirname(part) for part in parts} - {""}):
            more = f" and {len(folders) - 3:,} more" if len(folders) > 3 else ""
            message += f", in every subfolder: {', '.join(folders[:3])}{more}"
        return JobError(message)

    def _is_replaced(self, path: str, written: Collection[str]) -> bool:
        folder = dirname(path)
        return self._spec.if_exists != "replaceFolders" or folder in written or folder == SKIPPED

    def parts_left(self, parts: Collection[str]) -> list[FileInfo]:
        """A file with columns from each subfolder that the commit of `parts` leaves.

        Fails if a part of another format would stay.
        """
        written = set(map(dirname, parts))
        left: dict[str, FileInfo] = {}
        for info in self._data if parts else ():
            if self._is_replaced(info.path, written) or not info.size:
                continue
            if _format_of(info.path) != self._format:
                raise JobError(
                    f"{info.path}, which replaceFolders keeps, has another format than the new "
                    "parts, so the output could not be read as one table: match it, with "
                    "output.format, or write every subfolder again"
                )
            left.setdefault(dirname(info.path), info)
        return sorted(left.values()) if self._format in ("csv", "tsv", "parquet", "arrow") else []

    def replaced_files(
        self, parts: Collection[str], beside: Collection[str] = ()
    ) -> dict[str, str]:
        """The old `_SUCCESS` and then the old parts, with their versions, given the new files."""
        output, written = self._output, set(map(dirname, parts))
        refuse_same_names(output, [*parts, *beside], self._folders)
        for name in (*parts, *beside):
            if inner := self._inner_of(name):
                mark = f"{output.name}/{self._inner[inner]}"
                raise shared_folder(f"{output.name}/{inner}", mark)
        old = self._success + [e for e in self._data if self._is_replaced(e.path, written)]
        for path, _, _ in old:
            if self._spec.if_exists == "fail" and dirname(path) != SKIPPED:
                raise self._holds_files(path)
            if path != SUCCESS and not _is_part(path) and path not in beside:
                raise JobError(
                    f"{output.name}/{path} would stay beside the new parts, and readers would see "
                    "both, since a job removes only files named like part-00000: move or remove "
                    "it, or choose another output.path"
                )
        versions = {info.path: info.version for info in old}
        return versions | self._named_files(parts, versions)

    def _named_files(self, parts: Collection[str], old: Collection[str]) -> dict[str, str]:
        """Files that keys named can be told from a stranger's only by their list."""
        new = set(parts) if self._spec.format == "files" else set()
        if not (new or self._former):
            return {}
        found = versions_of(self._output, {*self._former, *old}, new)
        for path in sorted(found.keys() & self._former - {FILE_LIST}):
            if self._spec.if_exists == "fail":
                raise self._holds_files(path)
            if self._spec.if_exists == "replaceFolders":
                raise JobError(
                    f"{self._output.name}/{path} was written with format files, which "
                    "replaceFolders cannot keep: set output.ifExists to replace"
                )
        return found
