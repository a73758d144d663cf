"""Sorting pairs into the subfolders that `output.folder` names."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from mapreduce.errors import JobError
from mapreduce.formats.writing.rows import brief
from mapreduce.values import weigh

MAX_FOLDERS = 100_000
_MAX_NAME_BYTES, _MAX_PATH_BYTES = 255, 700
_HELD_BYTES = 16 * 1024 * 1024
_PAIR_OVERHEAD = 100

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


class FolderSorter:
    """Holds pairs until there are enough for each folder's share to be worth encoding."""

    def __init__(self, function: FolderFunction) -> None:
        self._function = function
        self._checked: set[str] = set()
        self._held: dict[str, tuple[list[Any], list[Any]]] = {}
        self._bytes = 0

    @property
    def is_full(self) -> bool:
        return self._bytes >= _HELD_BYTES

    def add(self, keys: Sequence[Any], values: Sequence[Any]) -> None:
        for key, value in zip(keys, values, strict=True):
            folder = self._function(key, value)
            held = self._held.get(folder) if isinstance(folder, str) else None
            if held is None:
                self._check(folder, key)
                held = self._held[str(folder)] = ([], [])
            held[0].append(key)
            held[1].append(value)
        self._bytes += sum(map(weigh, keys)) + sum(map(weigh, values)) + _PAIR_OVERHEAD * len(keys)

    def _check(self, folder: Any, key: Any) -> None:
        if flaw := _flaw(folder):
            raise JobError(
                f"output.folder.function returned {brief(folder)} for the key {brief(key)}, "
                f"which cannot name a subfolder: {flaw}"
            )
        self._checked.add(folder)
        if len(self._checked) > MAX_FOLDERS:
            raise JobError(
                f"output.folder.function named more than {MAX_FOLDERS:,} subfolders in one task"
            )

    def drain(self) -> Iterator[tuple[str, list[Any], list[Any]]]:
        held, self._held, self._bytes = self._held, {}, 0
        for folder, (keys, values) in held.items():
            yield folder, keys, values
