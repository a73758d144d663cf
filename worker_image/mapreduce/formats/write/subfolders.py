"""Sorting pairs into the subfolders that `output.folder` names."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

from mapreduce.errors import JobError
from mapreduce.formats.write.pairs_as_rows import brief

MAX_FOLDERS = 100_000
_MAX_NAME_BYTES, _MAX_PATH_BYTES = 255, 700

FolderFunction = Callable[[Any, Any], Any]


def _flaw(folder: Any) -> str:
    if not isinstance(folder, str):
        return f"it must be a string, not {type(folder).__name__}"
    if re.search("[\x00-\x1f\x7f\ud800-\udfff]", folder):
        return "it holds a control character or is not UTF-8"
    if len(folder.encode()) > _MAX_PATH_BYTES:
        return f"it is longer than {_MAX_PATH_BYTES} bytes"
    for name in folder.split("/"):
        if not name:
            return "it is empty, or has a slash at an end or two in a row"
        if name.startswith(("_", ".")):
            return "readers skip names that start with _ or ."
        if re.match("part-[0-9]{5}", name):
            return "it could clash with a part's name"
        if len(name.encode()) > _MAX_NAME_BYTES:
            return f"a name is longer than {_MAX_NAME_BYTES} bytes"
    return ""


class FolderNames:
    def __init__(self, function: FolderFunction) -> None:
        self._function = function
        self._checked: dict[str, str] = {}

    def of(self, keys: Sequence[Any], values: Sequence[Any]) -> list[str]:
        folders = []
        for key, value in zip(keys, values, strict=True):
            folder = self._function(key, value)
            if not isinstance(folder, str) or folder not in self._checked:
                self._check(folder, key)
            folders.append(self._checked[folder])
        return folders

    def _check(self, folder: Any, key: Any) -> None:
        if flaw := _flaw(folder):
            raise JobError(
                f"output.folder.function returned {brief(folder)} for the key {brief(key)}, "
                f"which cannot name a subfolder: {flaw}"
            )
        self._checked[folder] = str(folder)
        if len(self._checked) > MAX_FOLDERS:
            raise JobError(
                f"output.folder.function named more than {MAX_FOLDERS:,} subfolders in one task"
            )


def by_folder(
    folders: Sequence[str], keys: Sequence[Any], values: Sequence[Any]
) -> dict[str, tuple[list[Any], list[Any]]]:
    shares: dict[str, tuple[list[Any], list[Any]]] = defaultdict(lambda: ([], []))
    for folder, key, value in zip(folders, keys, values, strict=True):
        share = shares[folder]
        share[0].append(key)
        share[1].append(value)
    return dict(shares)
