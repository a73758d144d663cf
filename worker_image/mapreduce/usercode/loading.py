"""Imports a job's code, once for each slot.

The sources are written out and imported as ordinary files, so that debuggers, `inspect` and
`pickle` work on them. A process that goes on to another job forgets the last one's modules first.
"""

import contextlib
import functools
import importlib
import importlib.machinery
import importlib.util
import site
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from mapreduce import task
from mapreduce.errors import JobError
from mapreduce.protocol.plan import InputFile, JobCode
from mapreduce.task_context import TaskContext
from mapreduce.usercode import requirements, unseen_reads
from mapreduce.usercode.digest import digest
from mapreduce.usercode.exceptions import ErrorExplainer
from mapreduce.usercode.main_guard import importing_code
from mapreduce.usercode.once_per_worker import fill_once
from mapreduce.usercode.side_files import working_folder

MAIN_FILE = "job.py"


class LoadedCode:
    def __init__(
        self, context: TaskContext, code: JobCode, files: dict[str, list[InputFile]]
    ) -> None:
        self.identity = _identity(context, code, files)
        self.working_folder = working_folder(context, files)
        self.packages = (
            requirements.install(context, code.requirements) if code.requirements else None
        )
        self._code = code
        self._folder = _write_files(context, code) if code.contents else None
        self._added_paths: list[str] = []
        self._added_modules: list[str] = []
        self.explainer = ErrorExplainer(str(self._folder or ""))
        self.module: ModuleType | None = None

    def import_module(self, params: Iterable[str]) -> None:
        self._extend_path()
        watched = unseen_reads.importing(str(self._folder or ""), params)
        try:
            with contextlib.chdir(self.working_folder), importing_code(), watched:
                if self._folder:
                    self.module = self._import_file(self._folder / self._code.module)
                elif self._code.module:
                    self.module = self._import_installed(self._code.module)
        except BaseException as error:
            explained = self.explainer.explain(error, "while importing the job's code")
            self.forget()
            raise explained from None
        # Those of functions that came in a pickle.
        for name in vars(self.module).get("__source_files__", ()) if self.module else ():
            self.explainer.add_file(name)

    def imported(self) -> dict[str, ModuleType]:
        folders = tuple(f"{path}/" for path in self._added_paths)
        return {
            name: module
            for name, module in list(sys.modules.items())
            if name in self._added_modules or _file_of(module).startswith(folders)
        }

    def forget(self) -> None:
        for name in self.imported():
            del sys.modules[name]
        sys.path[:] = [path for path in sys.path if path not in self._added_paths]
        for path in self._added_paths:
            sys.path_importer_cache.pop(path, None)

    def _extend_path(self) -> None:
        before = list(sys.path)
        if self._folder:
            sys.path.append(str(self._folder))
        if self.packages:
            site.addsitedir(str(self.packages))
        first = [path for path in sys.path if path not in before]
        # Last, so that no item of `files` hides a library.
        last = [str(self.working_folder.absolute())]
        self._added_paths = first + last
        sys.path[:] = first + before + last
        importlib.invalidate_caches()

    def _import_file(self, path: Path) -> ModuleType:
        for file in self._code.contents:
            name = file.partition("/")[0].removesuffix(".py")
            if file == self._code.module or not file.endswith(".py"):
                continue
            if name not in sys.modules:
                self._added_modules.append(name)
            elif name in sys.stdlib_module_names:
                raise JobError(f"{file} has the name of a module that the worker uses: rename it")
        # A job.py or a select.py must not replace a module of that name that is already in use.
        name = path.stem.replace(".", "_")
        if name in sys.modules or name in sys.stdlib_module_names:
            name = f"_mapreduce_{name}"
        loader = importlib.machinery.SourceFileLoader(name, str(path))
        spec = importlib.util.spec_from_file_location(name, path, loader=loader)
        assert spec is not None
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        loader.exec_module(module)
        return module

    def _import_installed(self, name: str) -> ModuleType:
        before = set(sys.modules)
        try:
            spec = importlib.util.find_spec(name)
            if spec and spec.origin:
                self.explainer.add_file(spec.origin)
            return importlib.import_module(name)
        finally:
            package = name.partition(".")[0]
            self._added_modules = [
                added for added in sys.modules.keys() - before if added.split(".")[0] == package
            ]


_loaded: LoadedCode | None = None


def load(context: TaskContext, code: JobCode, files: dict[str, list[InputFile]]) -> LoadedCode:
    global _loaded
    task.params = unseen_reads.params_of(context)
    if _loaded is not None and _loaded.identity != _identity(context, code, files):
        _loaded.forget()
        _loaded = None
    if _loaded is None:
        fresh = LoadedCode(context, code, files)
        fresh.import_module(context.spec.params or ())
        _loaded = fresh
    return _loaded


def loaded_module() -> ModuleType | None:
    return _loaded.module if _loaded else None


@contextlib.contextmanager
def unloading() -> Iterator[dict[str, ModuleType]]:
    """The job's own modules, without its requirements. They are forgotten afterwards."""
    global _loaded
    code, _loaded = _loaded, None
    if code is None:
        yield {}
        return
    packages = f"{code.packages}/"
    try:
        yield {n: m for n, m in code.imported().items() if not _file_of(m).startswith(packages)}
    finally:
        code.forget()


def _identity(
    context: TaskContext, code: JobCode, files: dict[str, list[InputFile]]
) -> tuple[object, ...]:
    return context.settings.job.uid, context.settings.scratch, context.spec.params, code, files


def _write_files(context: TaskContext, code: JobCode) -> Path:
    def write(folder: Path) -> None:
        for name, content in code.contents.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)

    folder = Path(context.settings.scratch, "code", digest(code.contents)).absolute()
    return fill_once(folder, write, context.progress.tick)


def _file_of(module: object) -> str:
    """Read past `getattr`, which would wake a lazy module."""
    if not issubclass(type(module), ModuleType):
        return ""
    return str(object.__getattribute__(module, "__dict__").get("__file__") or "")


def find(module: ModuleType | None, name: str) -> Any:
    """What a name such as `mapper` or `helpers.parse` stands for in the code, or None."""
    return functools.reduce(lambda owner, term: getattr(owner, term, None), name.split("."), module)
