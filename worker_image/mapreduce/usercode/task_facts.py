"""What code can learn of its task and its job, besides its input.

Each of these differs between runs that do the same work. So it is an aspect of a fingerprint, and
of the cache's keys, only where the code is seen to read it. `unseen_reads` notes what functions
read besides, and a command is given nothing besides.
"""

import io
import os
import re
import sys
import zipfile
import zlib
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

from mapreduce.usercode.syntax import Uses

TASK_ID, PREVIOUS, INPUT_PATH = "`task.id`", "`task.previous`", "`task.input_path`"
JOB = "a `mapreduce_` variable that the command reads"

ATTRIBUTES = {"id": TASK_ID, "previous": PREVIOUS, "input_path": INPUT_PATH}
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
SCHEDULED_TIME = "scheduledTime"


class Reads(NamedTuple):
    facts: set[str]
    params: set[str]
    """Their names, or `*` for any."""


def param_aspect(name: str) -> str:
    return f"the param `{name}`"


def is_about_the_job(variable: str) -> bool:
    return bool(re.match(_VARIABLES[JOB], variable.encode()))


def read_by_functions(uses: Uses) -> Reads:
    """Code that renames `task`, or passes it on, may read all of it."""
    is_imported = any(name.partition(".")[0] == "mapreduce" for name in uses.imports)
    if "*" in uses.task and is_imported:
        return Reads(set(ATTRIBUTES.values()), {"*"})
    return Reads({fact for name, fact in ATTRIBUTES.items() if name in uses.task}, uses.params)


def read_by_commands(texts: list[bytes], params: Iterable[str]) -> Reads:
    """`texts` are the commands and their programs."""

    def has(pattern: bytes) -> bool:
        return any(re.search(pattern, text) for text in texts)

    def is_read(param: str) -> bool:
        name = re.sub(rb"[^A-Za-z0-9]", rb"[\\W_]", param.encode())
        return has(_ANY_VARIABLE) or has(rb"""(?:[$'"{]|env[. ])%s(?!\w)|%s\0""" % (name, name))

    return Reads(
        {f for f, pattern in _VARIABLES.items() if has(pattern)}, {*filter(is_read, params)}
    )


def is_packed(name: str) -> bool:
    return name.endswith(_PACKED_PROGRAMS)


def read_by_archive(archive: bytes | Path, params: Collection[str]) -> Reads:
    """An archive's libraries hold every common word, so a param must be named as a variable."""
    reads, names = Reads(set(), set()), {re.sub("[^A-Za-z0-9]", "_", p).encode(): p for p in params}
    with io.BytesIO(archive) if isinstance(archive, bytes) else archive.open("rb") as file:
        for text in _members(file):
            if b"mapred" in text or b"map_input" in text:
                reads.facts.update(read_by_commands([text], ()).facts)
            for name, param in names.items():
                pattern = rb"(?i:\$\{?|env\w*\W+(get\W+)?)\Z"
                for found in re.finditer(name + rb"(?!\w)", text):
                    before = text[max(0, found.start() - 32) : found.start()]
                    if param == SCHEDULED_TIME or re.search(pattern, before):
                        reads.params.add(param)
    return reads


def _members(file: BinaryIO) -> Iterator[bytes]:
    """The task that unpacks a damaged archive says so."""
    import tarfile  # Most jobs have no archive.

    with suppress(tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError):
        if zipfile.is_zipfile(file) and not (file.seek(0) or tarfile.is_tarfile(file)):
            with zipfile.ZipFile(file) as zipped:
                small = (each for each in zipped.infolist() if each.file_size <= _LARGEST_PROGRAM)
                yield from map(zipped.read, small)
            return
        file.seek(0)
        with tarfile.open(fileobj=file) as tar:
            for member in tar:
                if member.isfile() and member.size <= _LARGEST_PROGRAM:
                    yield from (each.read() for each in filter(None, [tar.extractfile(member)]))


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
