"""Finds the modules that a job's code imports, as Python would, but runs none of them."""

import os
import pkgutil
import sys
from dataclasses import dataclass, field
from functools import cached_property
from importlib.machinery import ModuleSpec
from typing import TYPE_CHECKING

from mapreduce.protocol.plan import JobCode
from mapreduce.usercode.syntax import Statement, statements

if TYPE_CHECKING:
    from mapreduce.usercode.libraries import Libraries, Library

_NEVER_THE_USERS = sys.stdlib_module_names | {"mapreduce", "mapreduce_operator"}


@dataclass
class Module:
    """One of the user's own, as opposed to a library's."""

    name: str
    content: bytes = b""
    is_package: bool = False
    file: str = ""
    """Empty if the plan holds its source."""
    folders: list[str] = field(default_factory=list)
    """Where its submodules are."""

    @cached_property
    def statements(self) -> list[Statement] | None:
        """None if it is compiled, or is not valid Python."""
        package = self.name if self.is_package else self.name.rpartition(".")[0]
        try:
            return statements(self.content, package)
        except (SyntaxError, ValueError, RecursionError):
            return None

    @property
    def syntax(self) -> object:
        """What stays the same when only comments and layout change."""
        return self.content if self.statements is None else [each.text for each in self.statements]


class Modules:
    """It looks in the job's sources, and then along `sys.path` as it is at the time."""

    def __init__(self, code: JobCode) -> None:
        self._code = code
        self._own: dict[str, Module | None] = {}
        self._libraries: dict[str, list[Library]] = {}
        self._own_package = "" if code.contents else code.module.partition(".")[0]
        self.main: Module | None = None
        if code.contents:
            name = code.module.removesuffix(".py")
            self.main = self._own[name] = Module(name, code.contents[code.module])
        elif code.module:
            self.main = self.own(code.module)

    @cached_property
    def installed(self) -> "Libraries":
        # Slow to import, and a job that uses no library does without it.
        from mapreduce.usercode.libraries import Libraries

        return Libraries()

    def own(self, name: str) -> Module | None:
        if name not in self._own:
            self._own[name] = self._in_plan(name) or self._on_path(name)
        return self._own[name]

    def along(self, name: str) -> list[Module]:
        """The user's modules that importing `name` runs: its packages, and itself."""
        terms = name.split(".")
        found = (self.own(".".join(terms[: end + 1])) for end in range(len(terms)))
        return [module for module in found if module]

    def libraries(self, name: str) -> "list[Library]":
        self.own(top := name.partition(".")[0])
        return self._libraries.get(top, [])

    def is_standard(self, name: str) -> bool:
        return name.partition(".")[0] in _NEVER_THE_USERS and not self.along(name)

    def _in_plan(self, name: str) -> Module | None:
        path, contents = name.replace(".", "/"), self._code.contents
        if (package := f"{path}/__init__.py") in contents:
            return Module(name, contents[package], is_package=True)
        if f"{path}.py" in contents:
            return Module(name, contents[f"{path}.py"])
        return None

    def _on_path(self, name: str) -> Module | None:
        package = name.rpartition(".")[0]
        if package:
            parent = self.own(package)
            spec = _in_folders(name, parent.folders) if parent else None
        else:
            spec = _top_level(name) if name.isidentifier() else None
        if spec is None:
            return None
        folders = list(spec.submodule_search_locations or [])
        file = spec.origin if spec.has_location and spec.origin else ""
        if not package and name != self._own_package:
            homes = dict.fromkeys(map(os.path.dirname, folders or [file]))
            found = [each for home in homes for each in self.installed.providing(name, home)]
            self._libraries[name] = found
            # The user's own modules may share a namespace package with a library.
            if found and (file or len(homes) == 1):
                return None
        read = getattr(spec.loader, "get_data", None)
        return Module(name, read(file) if file and read else b"", bool(folders), file, folders)


def _top_level(name: str) -> ModuleSpec | None:
    if name in _NEVER_THE_USERS:
        return None
    finders = (finder for finder in sys.meta_path if hasattr(finder, "find_spec"))
    return next(filter(None, (finder.find_spec(name, None) for finder in finders)), None)


def _in_folders(name: str, folders: list[str]) -> ModuleSpec | None:
    """Unlike `PathFinder`, this does not need the package to have been imported."""
    portions: list[str] = []
    for finder in filter(None, map(pkgutil.get_importer, folders)):
        if spec := finder.find_spec(name):
            if spec.loader:
                return spec
            portions += spec.submodule_search_locations or []
    namespace = ModuleSpec(name, None)
    namespace.submodule_search_locations = portions
    return namespace if portions else None
