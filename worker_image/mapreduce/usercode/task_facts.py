"""What code can learn of its task and its job, besides its input.

Each of these differs between runs that do the same work. So it is a part of a fingerprint, and of
the cache's keys, only where the code may read it.
"""

import os
import re
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from mapreduce.usercode.syntax import Uses

TASK_ID, PREVIOUS, INPUT_PATH = "`task.id`", "`task.previous`", "`task.input_path`"
JOB = "a `mapreduce_` variable that the command reads"

_ATTRIBUTES = {"id": TASK_ID, "previous": PREVIOUS, "input_path": INPUT_PATH}
_VARIABLES = {
    JOB: rb"mapred(uce)?[._](job[._]|(task|tip)[._](id|partition|attempt)|output[._]|\w+[._]tasks)",
    INPUT_PATH: rb"map[._]input[._]file",
}
_ANY_VARIABLE = (
    rb"""\b(environ\b|ENVIRON\b|getenv(?=\())(?!(\.get)?[\[(]\s*['"]\w+['"]\s*[\]),])"""
    rb"|\$\{!|%ENV|\b(print)?env *[|)>]"
)
_LARGEST_PROGRAM = 64 << 20
_PACKED_PROGRAMS = (".jar", ".zip", ".pyz", ".egg", ".whl")


class Reads(NamedTuple):
    facts: set[str]
    params: set[str]
    """Their names, or `*` for any."""


def read_by_functions(uses: Uses) -> Reads:
    """Code that renames `task`, or passes it on, may read all of it."""
    is_imported = any(name.partition(".")[0] == "mapreduce" for name in uses.imports)
    if "*" in uses.task and is_imported:
        return Reads(set(_ATTRIBUTES.values()), {"*"})
    return Reads({fact for name, fact in _ATTRIBUTES.items() if name in uses.task}, uses.params)


def read_by_commands(texts: list[bytes], params: Iterable[str], *, is_all: bool) -> Reads:
    """`texts` are the commands and their programs, and `is_all` says that none is packed."""
    if not is_all:
        return Reads(set(_VARIABLES), {"*"})

    def has(pattern: bytes) -> bool:
        return any(re.search(pattern, text) for text in texts)

    def is_read(param: str) -> bool:
        name = re.sub(rb"[^A-Za-z0-9]", rb"[\\W_]", param.encode())
        return has(_ANY_VARIABLE) or has(rb"""(?:[$'"{]|env[. ])%s(?!\w)|%s\0""" % (name, name))

    return Reads(
        {f for f, pattern in _VARIABLES.items() if has(pattern)}, {*filter(is_read, params)}
    )


def is_packed(names: Iterable[str]) -> bool:
    return any(name.endswith(_PACKED_PROGRAMS) for name in names)


def is_system_program(path: str) -> bool:
    """One that reads no job's variables, though it holds many words."""
    real = os.path.realpath(path)
    return real.startswith(("/bin/", "/usr/bin/")) or real == os.path.realpath(sys.executable)


def side_file_texts(name: str) -> list[bytes]:
    """Of a file or a folder in the working folder."""
    paths = [Path(name), *sorted(Path(name).rglob("*"))]
    return [p.read_bytes() for p in paths if p.is_file() and p.stat().st_size <= _LARGEST_PROGRAM]


def others_scripts(own: list[str], others: list[str], files: Mapping[str, list[bytes]]) -> set[str]:
    """The files that other commands run, and that neither `own` nor any other file mentions."""

    def mentions(text: bytes, name: str) -> bool:
        stem = re.escape(Path(name).stem.encode())
        as_module = rb"""\b(import|from|require|use)\b[^\n]*\b%s\b|['"]%s['"]""" % (stem, stem)
        return Path(name).name.encode() in text or bool(re.search(as_module, text))

    if any("*" in command for command in own):
        return set()
    words = {word.removeprefix("./") for each in others for word in re.split(r"[\s'\";|&]", each)}
    apart, texts = words & files.keys(), [command.encode() for command in own]
    texts += [text for name in files.keys() - apart for text in files[name]]
    while reached := {name for name in apart if any(mentions(text, name) for text in texts)}:
        apart -= reached
        texts = [text for name in reached for text in files[name]]
    return apart
