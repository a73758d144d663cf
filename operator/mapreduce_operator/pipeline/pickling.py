"""Turns a pipeline's functions and items into the files of a job's code."""

import base64
import importlib.util
import inspect
import io
import linecache
import marshal
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle

from mapreduce.pipeline.operation import Operation
from mapreduce.pipeline.reach import cached_again, imports_in, is_cached, is_importable, variables
from mapreduce.pipeline.records import RecordPickler, pack
from mapreduce.protocol.plan import JobCode
from mapreduce.usercode.modules import Modules
from mapreduce_operator.api.resource import ManifestError
from mapreduce_operator.client.render import MAIN_KEY
from mapreduce_operator.pipeline.places import shown_file

_MAIN = '''\
"""A pipeline that was written in Python. {about}"""

from mapreduce.pipeline.program import load

load(globals(), python="{python}", program="{program}")
'''
_INSTALLED = re.compile(r"[/\\](site|dist)-packages[/\\]")
_ADVICE = "Make it inside the function, or in the __init__ of a class, which runs in each worker"


class Packer(ExitStack):
    """The user's modules travel as source. What no worker could import travels by value."""

    def __init__(self) -> None:
        super().__init__()
        self.files: dict[str, bytes] = {}
        self.class_names: dict[type, str] = {}
        self.lines: dict[str, dict[int, str]] = {}
        self._modules = Modules(JobCode())
        self._seen: set[str] = set()
        self._by_value = {"__main__"}

    def add_items(self, items: list[Any], place: str) -> tuple[str, list[Any]]:
        """Gives the path of their file, and the classes and functions that they need."""
        from mapreduce.formats.pairs import PairsWriter

        packer, needed = self, dict[Any, None]()

        class ItemPickler(RecordPickler):
            names = packer.class_names

            def reducer_override(self, value: Any) -> Any:
                if isinstance(value, type | FunctionType):
                    packer.note(value)
                    needed[value] = None
                return super().reducer_override(value)

        writer, packed = PairsWriter(file := io.BytesIO()), []
        for number, item in enumerate(items):
            try:
                packed.append(pack(item, ItemPickler))
            except Exception as error:
                problem = f"item {number} of from_items, at {place}, cannot be pickled: {error}"
                raise ManifestError(problem) from None
        writer.write([None] * len(packed), packed)
        writer.close()
        name = f"items-{sum(each.endswith('.pairs') for each in self.files) + 1}.pairs"
        self.files[name] = file.getvalue()
        return f"code:///{name}", [each for each in needed if each.__module__ != "builtins"]

    def add_program(self, chains: dict[str, list[Operation]], about: str) -> None:
        pickler = _ProgramPickler(file := io.BytesIO(), self)
        try:
            pickler.dump(chains)
        except Exception as error:
            for operation, name, value in _variables_in(chains):
                if (problem := _size_or_problem(value)) and isinstance(problem, str):
                    used = f"{name}, which {operation.name} uses at {operation.place},"
                    raise ManifestError(f"{used} cannot be pickled: {problem}. {_ADVICE}") from None
            raise ManifestError(f"the pipeline cannot be pickled: {error}") from None
        # Second, since pickling the functions is what finds these.
        pickler.dump(({name: kind for kind, name in self.class_names.items()}, self.lines))
        program = base64.b64encode(zlib.compress(file.getvalue())).decode()
        python = "{}.{}".format(*sys.version_info)
        self.files[MAIN_KEY] = _MAIN.format(about=about, python=python, program=program).encode()

    def own_classes(self) -> dict[str, type]:
        """Those that travel, as source or by value, by the names that records give them."""
        modules = {name.removesuffix(".py").removesuffix(".__init__") for name in self.files}
        in_modules = {
            f"{module}.{name}": value
            for module in modules & sys.modules.keys()
            for name, value in vars(sys.modules[module]).items()
            if isinstance(value, type) and value.__module__ == module
        }
        return in_modules | {name: kind for kind, name in self.class_names.items()}

    def refuse_over(self, limit: int, chains: dict[str, list[Operation]], where: str) -> None:
        if (size := sum(map(len, self.files.values()))) <= limit:
            return
        largest = max(self.files, key=lambda name: len(self.files[name]))
        culprit = "the list given to from_items" if largest.endswith(".pairs") else largest
        if largest == MAIN_KEY:
            # A function is a little larger than its largest variable, which is the one to name.
            sizes = [(int(_size_or_problem(v)), op, name) for op, name, v in _variables_in(chains)]
            most = max(size for size, _, _ in sizes)
            _, operation, name = next(each for each in sizes if each[0] >= most / 2)
            culprit = f"{name}, which {operation.name} uses at {operation.place}"
        raise ManifestError(
            f"the pipeline's code and data take {size:,} bytes, and a job {where} may have "
            f"{limit:,}. The largest part is {culprit}. Put large data in a file, and read() it or "
            "list it in `files`"
        )

    def note(self, value: Any) -> None:
        """Takes a function or a class that is about to be pickled."""
        module = getattr(value, "__module__", None) or "__main__"
        if module == "builtins":
            return
        if is_importable(value):
            self.add_module(module)
        if isinstance(value, type) and self.is_by_value(value):
            name = f"{module}.{value.__qualname__}"
            while value not in self.class_names and name in self.class_names.values():
                name += "'"  # A notebook may have defined it twice.
            self.class_names.setdefault(value, name)

    def is_by_value(self, value: Any) -> bool:
        return not is_importable(value) or value.__module__ in self._by_value

    def add_module(self, name: str) -> None:
        top = name.partition(".")[0]
        if name in self._seen or not top or self._modules.is_standard(top) or _is_installed(top):
            return
        self._seen.add(name)
        is_found = top not in ("job", "__main__") and self._modules.own(name)
        if name in sys.modules and not is_found and name not in self._by_value:
            self._by_value.add(name)
            if name not in cloudpickle.list_registry_pickle_by_value():
                cloudpickle.register_pickle_by_value(sys.modules[name])
                self.callback(cloudpickle.unregister_pickle_by_value, sys.modules[name])
        for module in self._modules.along(name) if top not in ("job", "__main__") else ():
            if module.file.endswith(".py"):
                self.files[f"{module.name}{'.__init__' * module.is_package}.py"] = module.content
                for statement in module.statements or []:
                    for imported in sorted(statement.uses.imports):
                        self.add_module(imported)

    def add_code(self, code: CodeType) -> CodeType:
        """Gives it the file name that tracebacks are to show."""
        for name in imports_in(code):
            self.add_module(name)
        shown = shown_file(code.co_filename)
        for number in sorted({line for _, _, line in code.co_lines() if line}):
            if text := linecache.getline(code.co_filename, number):
                self.lines.setdefault(shown, {})[number] = text
        constants = (self.add_code(c) if isinstance(c, CodeType) else c for c in code.co_consts)
        return code.replace(co_filename=shown, co_consts=tuple(constants))


class _ProgramPickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO, packer: Packer) -> None:
        super().__init__(file)
        self._packer = packer

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, CodeType):
            # cloudpickle would drop the file's name. Later formats vary with reference counts.
            return marshal.loads, (marshal.dumps(self._packer.add_code(value), 2),)
        if isinstance(value, ModuleType):
            # Code that names a package may use any of its modules that have been imported.
            for name in sorted(n for n in sys.modules if f"{n}.".startswith(f"{value.__name__}.")):
                self._packer.add_module(name)
        elif isinstance(value, type | FunctionType) or is_cached(value):
            self._packer.note(value)
        if is_cached(value) and self._packer.is_by_value(value):
            return cached_again, (value.__wrapped__, value.cache_parameters())
        reduced = super().reducer_override(value)
        if isinstance(value, type) and reduced is not NotImplemented and len(reduced) > 2:
            # By this random id, a run in the caller's own process would overwrite their class.
            make, (*arguments, _, extra), *rest = reduced
            return make, (*arguments, None, extra), *rest
        return reduced


def _is_installed(top: str) -> bool:
    with suppress(ImportError, ValueError):
        if spec := importlib.util.find_spec(top):
            homes = [spec.origin or "", *(spec.submodule_search_locations or [])]
            return any(map(_INSTALLED.search, homes))
    return False


def _size_or_problem(value: Any) -> int | str:
    try:
        return len(zlib.compress(cloudpickle.dumps(value), 1))
    except Exception as error:
        return str(error)


def _variables_in(chains: dict[str, list[Operation]]) -> Iterator[tuple[Operation, str, Any]]:
    """Each variable that the operations reach, after those that it holds."""
    seen: set[int] = set()

    def within(name: str, value: Any) -> Iterator[tuple[str, Any]]:
        if id(value) in seen:
            return
        seen.add(id(value))
        held: dict[str, Any] = {}
        if isinstance(value, FunctionType) and not is_importable(value):
            held = variables(value)
        elif inspect.ismethod(value):
            held = {"self": value.__self__}
        elif not is_importable(kind := value if isinstance(value, type) else type(value)):
            members = (
                vars(kind) | getattr(value, "__dict__", {}) if kind.__module__ != "builtins" else {}
            )
            held = {
                f"{name if name.isidentifier() else kind.__name__}.{member}": each
                for member, each in members.items()
                if isinstance(each, FunctionType) or not member.startswith(("__", "_abc"))
            }
        for inner, each in held.items():
            yield from within(inner, each)
        yield name, value

    for operation in (each for operations in chains.values() for each in operations):
        for name, value in within("", operation.argument):
            yield operation, f"the variable `{name}`" if name else "the function", value
