"""Whether a job's code has heard of a name, which is how a misspelt one is told."""

import re
from collections.abc import Iterable

from mapreduce.protocol.plan import JobCode
from mapreduce.usercode.modules import Module, Modules
from mapreduce.usercode.syntax import Uses


def own_modules(code: JobCode) -> list[Module]:
    """The main module, the job's other sources, and the user's modules that any of them imports."""
    modules = Modules(code)
    waiting = [modules.main] if modules.main else []
    for path in code.contents:
        if path.endswith(".py"):
            waiting += modules.along(path[:-3].removesuffix("/__init__").replace("/", "."))
    found: dict[str, Module] = {}
    while waiting:
        if (module := waiting.pop()).name not in found:
            found[module.name] = module
            names = {name for each in module.statements or [] for name in each.uses.imports}
            waiting += [imported for name in names for imported in modules.along(name)]
    return list(found.values())


def mentions(code: JobCode, name: str, texts: Iterable[bytes] = ()) -> bool:
    """Whether `name`, of a param or a counter, is in the code's strings or is a word of `texts`."""
    data = [content for path, content in code.contents.items() if not path.endswith(".py")]
    # A command gets a param as a variable, with _ for any sign.
    pattern = re.sub(rb"[^A-Za-z0-9]", rb"[\\W_]", name.encode())
    if any(re.search(rb"(?<!\w)%s(?!\w)" % pattern, text) for text in (*texts, *data)):
        return True
    statements = (each for module in own_modules(code) for each in module.statements or [])
    return set(re.findall(r"\w+", name)) <= {
        word for statement in statements for word in statement.uses.words
    }


def unpacks_param(code: JobCode, name: str) -> bool:
    """Whether the code takes `task.params` whole and has `name`, as `Settings(**params)` needs."""
    found = Uses()
    for module in own_modules(code):
        for statement in module.statements or []:
            found.add(statement.uses)
    return "*" in found.params and name in found.names | found.attributes


def uses(modules: Iterable[Module], name: str) -> bool:
    """Whether anything names the function, apart from what defines or imports it."""
    return any(
        name in statement.uses.names | statement.uses.attributes
        for module in modules
        for statement in module.statements or []
        if name not in statement.defines
    )
