"""Which installed distribution a module belongs to, and which others that one needs."""

import re
from collections import defaultdict
from contextlib import suppress
from functools import cached_property
from importlib.metadata import Distribution, PackageNotFoundError, distribution, distributions


class Library:
    def __init__(self, installed: Distribution) -> None:
        self._installed, metadata = installed, installed.metadata
        self.name, self.version = str(metadata["Name"]), str(metadata["Version"])
        self.requires: list[str] = metadata.get_all("Requires-Dist") or []

    @cached_property
    def identity(self) -> list[str]:
        """With its modules' checksums, since a team may build its own again under one version."""
        listed = self._installed.read_text("RECORD") or ""
        return [self.version, *sorted(line for line in listed.splitlines() if ".py,sha" in line)]


class Libraries:
    def __init__(self) -> None:
        self._owners: dict[str, dict[str, list[Distribution]]] = {}
        self._named: dict[str, Library | None] = {}

    def providing(self, top: str, folder: str) -> list[Library]:
        """Those that put the top-level module `top` in `folder`. None for the user's own."""
        if folder not in self._owners:
            owners = self._owners[folder] = defaultdict(list)
            for installed in distributions(path=[folder]):
                listed = installed.read_text("RECORD") or ""
                for name in set(re.findall(r"\n(\w+)[./]", f"\n{listed}")):
                    owners[name].append(installed)
        return [Library(installed) for installed in self._owners[folder].get(top, [])]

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

    def _find(self, name: str) -> Library | None:
        if name not in self._named:
            self._named[name] = None
            with suppress(PackageNotFoundError):
                self._named[name] = Library(distribution(name))
        return self._named[name]
