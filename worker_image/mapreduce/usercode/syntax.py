"""A module as a list of top-level statements: what each defines, uses and imports."""

import ast
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_TASK = "mapreduce.task"
_IMPORTING = ("__import__", "import_module")
_IMPORTING_BY_PATH = ("spec_from_file_location", "SourceFileLoader", "run_path", "run_module")
# Any other decorator may put its function where code finds it without naming it.
_PLAIN_DECORATORS = re.compile(
    r"(\w+\.)?(cache|lru_cache|dataclass|contextmanager|staticmethod|classmethod|(cached_)?property)"
    r"(\(.*\))?"
)


@dataclass
class Uses:
    names: set[str] = field(default_factory=set)
    attributes: set[str] = field(default_factory=set)
    words: set[str] = field(default_factory=set)
    """Those in strings."""
    imports: set[str] = field(default_factory=set)
    """Full names. For `from a import b` it has `a` and `a.b`, though b may be no module."""
    params: set[str] = field(default_factory=set)
    """The keys that are looked up in `task.params`, and `*` if there may be others."""
    task: set[str] = field(default_factory=set)
    """The attributes of `task` that it reads, and `*` if it renames `task` or passes it on."""
    hidden_imports: bool = False
    """It imports by a name or a path that is known only as it runs."""

    def add(self, other: "Uses") -> None:
        for name, theirs in vars(other).items():
            vars(self)[name] |= theirs


class Statement:
    def __init__(self, node: ast.stmt, package: str) -> None:
        self._node, self._package = node, package
        self.is_import = isinstance(node, ast.Import | ast.ImportFrom)
        self.is_function = isinstance(node, _FUNCTIONS)
        self.defines = _defined(node)
        self.has_effects = _has_effects(node)
        """Whether running it may do more than give values to `defines`."""

    @cached_property
    def text(self) -> str:
        """Without comments, layout or line numbers. `ast.dump` would overflow on a long sum."""
        nodes = ast.walk(self._node)
        return repr([[type(n), *(_flat(value) for _, value in ast.iter_fields(n))] for n in nodes])

    @property
    def title(self) -> str:
        if self.has_effects or not self.defines:
            return "the code that runs on import"
        kind = "class" if isinstance(self._node, ast.ClassDef) else "value of"
        kind = "function" if self.is_function else "import of" if self.is_import else kind
        return f"the {kind} `{self.defines[0]}`"

    @cached_property
    def uses(self) -> Uses:
        uses, explained = Uses(), set[ast.AST]()
        # A node comes before its children, so a call can explain the name that it calls.
        for node in ast.walk(self._node):
            match node:
                case ast.Subscript(value=owner, slice=ast.Constant(str(key))) | ast.Call(
                    ast.Attribute(owner, "get"), [ast.Constant(str(key)), *_]
                ) if _last_name(owner) == "params":
                    uses.params.add(key)
                    explained.add(owner)
                case ast.Call(called, [ast.Constant(str(module))]) if (
                    _last_name(called) in _IMPORTING
                ):
                    uses.imports.add(module)
                    explained.add(called)
                case ast.Constant(str(text)):
                    uses.words.update(re.findall(r"\w+", text), re.findall(r"@\w+", text))
                case ast.keyword("metaclass"):
                    uses.attributes.add("metaclass")
                case ast.Import(aliases):
                    uses.imports.update(alias.name for alias in aliases)
                    uses.task.update("*" for a in aliases if a.asname and a.name == _TASK)
                case ast.ImportFrom(module, aliases, level):
                    start = self._package.rsplit(".", level - 1)[0] if level else ""
                    origin = ".".join(filter(None, [start, module]))
                    uses.imports.update([origin], (f"{origin}.{each.name}" for each in aliases))
                    uses.attributes.update(alias.name for alias in aliases)
                    if any(alias.name == "params" for alias in aliases):
                        uses.params.add("*")
                    for alias in aliases:
                        if origin == _TASK:
                            uses.task.add(alias.name)
                        elif alias.asname and alias.name == "task":
                            uses.task.add("*")
                case ast.Name(name) | ast.Attribute(attr=name):
                    (uses.names if isinstance(node, ast.Name) else uses.attributes).add(name)
                    if _last_name(owner := getattr(node, "value", node)) == "task" != name:
                        uses.task.add(name)
                        explained.add(owner)
                    if node not in explained:
                        uses.task.update("*" * (name == "task"))
                        uses.params.update("*" * (name == "params"))
                        uses.hidden_imports |= name in (*_IMPORTING, *_IMPORTING_BY_PATH)
                    if name == "path" and _last_name(getattr(node, "value", None)) == "sys":
                        uses.attributes.add("sys.path")
        return uses


def statements(content: bytes, package: str = "") -> list[Statement]:
    """Each imported name is a statement of its own."""
    with warnings.catch_warnings(action="ignore"):  # Importing the code gives them.
        tree = ast.parse(content)
    return [Statement(each, package) for node in tree.body for each in _statements_in(node)]


def _statements_in(node: ast.stmt) -> Iterator[ast.stmt]:
    match node:
        case ast.Import(aliases):
            yield from (ast.Import([alias]) for alias in aliases)
        case ast.ImportFrom(module, aliases, level):
            yield from (ast.ImportFrom(module, [alias], level) for alias in aliases)
        case ast.If(
            ast.Compare(ast.Name("__name__"), [ast.Eq()], [ast.Constant("__main__")]), _, otherwise
        ):
            yield from otherwise
        case _:
            yield node


def _flat(value: object) -> object:
    """A node's field, with only the type of each node in it."""
    if isinstance(value, list):
        return list(map(_flat, value))
    return type(value) if isinstance(value, ast.AST) else value


def _last_name(node: ast.AST | None) -> str:
    match node:
        case ast.Name(name) | ast.Attribute(attr=name):
            return name
    return ""


def _defined(node: ast.stmt) -> list[str]:
    match node:
        case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.ClassDef(name):
            return [name]
        case ast.Import([alias]) | ast.ImportFrom(names=[alias]):
            return [alias.asname or alias.name.partition(".")[0]]
        case ast.Assign(targets):
            return [target.id for target in targets if isinstance(target, ast.Name)]
        case ast.AnnAssign(ast.Name(name)):
            return [name]
        case ast.Expr(ast.Constant()):
            return ["__doc__"]
    return []


def _has_effects(node: ast.stmt) -> bool:
    decorators = map(ast.unparse, getattr(node, "decorator_list", []))
    if not all(map(_PLAIN_DECORATORS.fullmatch, decorators)):
        return True
    match node:
        case ast.FunctionDef(args=arguments) | ast.AsyncFunctionDef(args=arguments):
            return _calls(arguments)
        case ast.ClassDef(_, bases, keywords, body):
            return bool(keywords) or any(map(_calls, bases)) or any(map(_has_effects, body))
        case ast.ImportFrom(module, aliases):
            return module == "__future__" or aliases[0].name == "*"
        case ast.Assign(targets, value):
            return len(_defined(node)) < len(targets) or _calls(value)
        case ast.AnnAssign(ast.Name()):
            return _calls(node)
        case ast.Import() | ast.Pass() | ast.Expr(ast.Constant()):
            return False
    return True


def _calls(start: ast.AST) -> bool:
    nodes = [start]
    while nodes:
        if isinstance(node := nodes.pop(), ast.Call | ast.NamedExpr):
            return True
        nodes += [node.args] if isinstance(node, ast.Lambda) else ast.iter_child_nodes(node)
    return False
