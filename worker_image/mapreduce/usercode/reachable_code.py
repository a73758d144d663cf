"""The code that some of a job's functions can reach. When in doubt, code is within reach.

Of the job's main module, that is every statement with an effect, and the definitions that anything
within reach names. The user's other modules count whole.
"""

from collections import defaultdict
from collections.abc import Iterable

from mapreduce.usercode.modules import Module, Modules
from mapreduce.usercode.syntax import Statement, Uses

# With these, a module finds its own definitions without naming them.
_WITHIN_A_MODULE = {"globals", "locals", "vars", "getattr", "eval", "exec"}
# With these, any module finds another's.
_ACROSS_MODULES = {
    *("modules", "getmodule", "__globals__", "f_globals", "pickle", "cloudpickle", "joblib"),
    *("__subclasses__", "__init_subclass__", "metaclass"),
}


class ReachableCode:
    def __init__(self, modules: Modules, functions: Iterable[str]) -> None:
        self._modules = modules
        self.uses = Uses()
        """Everything that the code within reach uses."""
        self.modules: dict[str, Module] = {}
        """Those that count whole."""
        self._reached: set[Statement] = set()
        self._waiting: list[tuple[Module, Statement]] = []
        self._imported: set[str] = set()
        self._definitions: dict[str, list[Statement]] = defaultdict(list)
        self.statements: list[Statement] = []
        """Those of the main module, in order."""
        if main := modules.main:
            self._start(main, [name.partition(".")[0] for name in functions])
            while self._waiting:
                self._follow(main, *self._waiting.pop())
            self.statements = [each for each in main.statements or [] if each in self._reached]

    @property
    def is_complete(self) -> bool:
        """False if the code may import what can be found only by running it."""
        modules, uses = self._modules, self.uses
        found = (
            modules.is_standard(name) or modules.along(name) or modules.libraries(name)
            for name in uses.imports
        )
        return not uses.hidden_imports and ("sys.path" not in uses.attributes or all(found))

    def _start(self, main: Module, functions: list[str]) -> None:
        if main.statements is None:
            self._take_whole(main)
        for package in self._modules.along(main.name.rpartition(".")[0]):
            self._take_whole(package)
        named = set(functions).union(*(each.uses.names for each in main.statements or []))
        for statement in main.statements or []:
            for name in statement.defines:
                self._definitions[name].append(statement)
            if statement.has_effects or {"__getattr__", *functions} & set(statement.defines):
                self._take(main, [statement])
            elif statement.is_import:
                name, *others = statement.uses.imports
                # A plain `import` that nothing uses is there for what importing does.
                if others or statement.defines[0] in named or self._modules.is_standard(name):
                    self._run_import(statement)
                else:
                    self._take(main, [statement])

    def _run_import(self, statement: Statement) -> None:
        """An import runs even if nothing within reach uses it. That matters if it has effects."""
        for name in statement.uses.imports:
            for module in self._modules.along(name):
                if module.name in self._imported or module is self._modules.main:
                    continue
                self._imported.add(module.name)
                if module.statements is None or any(s.has_effects for s in module.statements):
                    self._take_whole(module)
                for inner in module.statements or []:
                    if inner.is_import:
                        self._run_import(inner)

    def _take(self, module: Module, statements: Iterable[Statement]) -> None:
        for statement in statements:
            if statement not in self._reached:
                self._reached.add(statement)
                self._waiting.append((module, statement))

    def _take_whole(self, module: Module) -> None:
        if module.name not in self.modules:
            self.modules[module.name] = module
            self._take(module, module.statements or [])

    def _follow(self, main: Module, module: Module, statement: Statement) -> None:
        uses = statement.uses
        self.uses.add(uses)
        exported = uses.words if "__all__" in statement.defines else ()
        for name in (*uses.imports, *(f"{module.name}.{word}" for word in exported)):
            for imported in self._modules.along(name):
                self._take_whole(imported)
        if _ACROSS_MODULES & (uses.names | uses.attributes | uses.imports):
            self._take(main, main.statements or [])
        if module is not main:
            return
        if _WITHIN_A_MODULE & uses.names:
            self._take(main, main.statements or [])
        for name in uses.names | {word[1:] for word in uses.words if word[0] == "@"}:
            self._take(main, self._definitions.get(name, []))
        # A string may name a class in an annotation, or a table in a query.
        for word in uses.words:
            named = self._definitions.get(word, [])
            self._take(main, (each for each in named if not each.is_function))
