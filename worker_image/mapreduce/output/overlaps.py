"""Two outputs, or two subfolders of one, that would end up in the same place."""

import unicodedata
from collections.abc import Collection
from contextlib import suppress

from mapreduce.errors import JobError
from mapreduce.output.output_folder import OWNER, OutputFolder
from mapreduce.storage.commit.committer import SUCCESS, folders_of


def shared_folder(folder: str, mark: str) -> JobError:
    return JobError(
        f"{folder} is part of another job's output, as {mark} shows, and two outputs may not "
        "share a folder: choose another output.path, or remove that output first"
    )


def refuse_outer_output(output: OutputFolder, *, has_unmarked_parts: bool) -> None:
    """Fail if the job of a folder above has put parts here, or is about to."""
    store = output.store
    inner, *above = store.folders_above(output.owner_path)[1:]

    def mark_in(folder: str) -> str:
        outer, mark = OutputFolder(store, folder, "", output.committer.tick), ""
        # A job may be allowed to read nothing but its own folder.
        with suppress(JobError):
            if has_unmarked_parts:
                marks = (f"{folder}/{SUCCESS}", f"{folder}/{OWNER}")
                mark = next(filter(store.stat, marks), "")
            elif (owner := outer.owner()) and (
                begun := outer.of_job(owner[0].uid).unfinished_commit()
            ):
                names = [file.name for file in begun[1].new]
                if any(f"{folder}/{name}" == inner for name in folders_of(names)):
                    mark = outer.owner_path
        return mark

    if mark := next(filter(None, store.each(mark_in, above)), ""):
        raise shared_folder(output.name, store.name(mark))


def refuse_same_names(output: OutputFolder, files: Collection[str], old: Collection[str]) -> None:
    """Fail if the store may not tell a new file or subfolder from another, or from an old one."""
    names = {*files, *folders_of(files), *old}
    are_alike = len({unicodedata.normalize("NFD", name.casefold()) for name in names}) < len(names)
    ignores_case = are_alike and output.store.stat(f"{output.temporary}/OWNER") is not None

    def as_stored(name: str) -> str:
        # Every Mac takes é and e with an accent for one letter, as would anyone who reads them.
        return unicodedata.normalize("NFD", name.casefold() if ignores_case else name)

    present = set(old)
    seen = {as_stored(name): name for name in old}
    for name in (*sorted(folders_of(files) - present), *files):
        other = seen.setdefault(as_stored(name), name)
        if other != name:
            where = f", which is already in {output.name}," if other in present else ""
            show = ascii if other.casefold() != name.casefold() else repr
            raise JobError(
                f"{show(other)}{where} and {show(name)} differ only in case or in how an accent is "
                "stored, so a disk may mix them up: rename one of them"
            )
