"""`files` output: each pair is a file. The key is its path in the output, the value its bytes."""

import re
from collections.abc import Sequence
from typing import Any

from mapreduce.errors import JobError
from mapreduce.formats.write.format import OutputFormat
from mapreduce.formats.write.pairs_as_rows import brief

FILE_LIST = "_FILES"
"""Lists the files that a job wrote, so that a later one replaces those and no others."""

_MAX_NAME_BYTES, _MAX_PATH_BYTES = 255, 700
_RESERVED = re.compile(f"(?:^|/)(_SUCCESS|{FILE_LIST}|_temporary|_skipped)(?:/|$)", re.IGNORECASE)


def path_flaw(path: Any) -> str:
    """Why this is no path below a folder. Empty if it is one."""
    if not isinstance(path, str):
        return f"it must be a string, not {type(path).__name__}"
    if re.search("[\\\\\x00-\x1f\x7f\ud800-\udfff]", path):
        return "it holds a backslash or a control character, or is not UTF-8"
    if re.match("/|[A-Za-z]:/", path):
        return "it is absolute"
    if ".." in path.split("/"):
        return "it has .., which may lead out of the output"
    return ""


def _file(key: Any, value: Any) -> tuple[str, bytes]:
    if not (flaw := path_flaw(key)):
        names = key.encode().split(b"/")
        if b"" in names or b"." in names:
            flaw = "it is empty, ends in a slash, or has // or ./"
        elif reserved := _RESERVED.search(key):
            flaw = f"the job itself uses the name {reserved[1]}"
        elif len(key.encode()) > _MAX_PATH_BYTES or max(map(len, names)) > _MAX_NAME_BYTES:
            flaw = f"a path may have {_MAX_PATH_BYTES} bytes, and a name in it {_MAX_NAME_BYTES}"
    if flaw:
        raise JobError(f"the key {brief(key)} cannot name a file in the output: {flaw}")
    if not isinstance(value, bytes | str):
        raise JobError(f"the file {brief(key)} needs bytes or a string, not {brief(value)}")
    return key, value.encode() if isinstance(value, str) else value


class FilesFormat(OutputFormat):
    """Its chunks go to no part: `output/named_files.py` writes them."""

    def encode(self, keys: Sequence[Any], values: Sequence[Any]) -> list[tuple[str, bytes]]:
        return list(map(_file, keys, values))
