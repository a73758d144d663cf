"""Which installed distribution a module belongs to, and which others that one needs."""

import re
from contextlib import suppress
from email import message_from_string
from functools import cache, cached_property
from importlib.metadata import Distribution, PackageNotFoundError, distribution, distributions
from pathlib import Path

from mapreduce.usercode.syntax import Uses, statements

_IMPORTS_US = re.compile(rb"""(from|import) +mapreduce\b|['"]mapreduce\.task['"]""")
# Scripts and metadata differ with where and how it was installed.
_CHECKED_FILE = re.compile(r"^(?!\.\./|[^/]*\.dist-info/)(.*),sha.*", re.MULTILINE)


class Library:
    def __init__(self, installed: Distribution) -> None:
        # `installed.metadata` would parse the library's whole README too.
        text = installed.read_text("METADATA") or installed.read_text("PKG-INFO")
        metadata = message_from_string(text.partition("\n\n")[0]) if text else installed.metadata
        self._installed = installed
        self.name, self.version = str(metadata["Name"]), str(metadata["Version"])
        self.requires: list[str] = metadata.get_all("Requires-Dist") or []

    @cached_property
    def identity(self) -> list[str]:
        """With its files' checksums, since a team may build its own again under one version."""
        return [self.version, *sorted(line[0] for line in self._files)]

    @cached_property
    def uses(self) -> Uses:
        """What its modules may do with `task`. They are parsed only if one imports it."""
        uses = Uses()
        names = [line[1] for line in self._files if line[1].endswith(".py")]
        contents = [content for content in map(self._read, names) if b"task" in content]
        if any(b"mapreduce" in content and _IMPORTS_US.search(content) for content in contents):
            uses.imports.add("mapreduce")
            for content in contents:
                with suppress(SyntaxError, ValueError):
                    for statement in statements(content):
                        uses.add(statement.uses)
        return uses

    @cached_property
    def _files(self) -> list[re.Match[str]]:
        found = _CHECKED_FILE.finditer(self._installed.read_text("RECORD") or "")
        return [line for line in found if not line[1].endswith(".pyc")]

    def _read(self, name: str) -> bytes:
        with suppress(OSError):
            return Path(str(self._installed.locate_file(name))).read_bytes()
        return b""


class Libraries:
    def __init__(self) -> None:
        self._find, self._file_lists_in = cache(_installed), cache(_file_lists_in)

    def providing(self, top: str, folder: str) -> list[Library]:
        """Those that put the top-level module `top` in `folder`. None for the user's own."""
        return [
            Library(installed)
            for installed, listed in self._file_lists_in(folder)
            if f"\n{top}/" in listed or f"\n{top}." in listed
        ]

    def with_dependencies(self, imported: list[Library]) -> list[Library]:
        """Optional ones count too, if they are installed and an imported library names them."""
        found = {library.name: library for library in imported}
        wanted = [line for library in imported for line in library.requires]
        while wanted:
            library = self._find(re.split(r"[^\w.-]", wanted.pop())[0])
            if library and library.name not in found:
                found[library.name] = library
                wanted += [line for line in library.requires if "extra" not in line]
        return sorted(found.values(), key=lambda library: library.name)


def _file_lists_in(folder: str) -> list[tuple[Distribution, str]]:
    return [(each, f"\n{each.read_text('RECORD')}") for each in distributions(path=[folder])]


def _installed(name: str) -> Library | None:
    with suppress(PackageNotFoundError):
        return Library(distribution(name))
    return None
