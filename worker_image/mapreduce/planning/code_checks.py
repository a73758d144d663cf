"""Planning's part in the job's code: fix what it is, and check that the steps can call it."""

import difflib
import inspect
import re
from pathlib import Path
from types import ModuleType

from mapreduce.errors import JobError, UserCodeError
from mapreduce.protocol.plan import InputFile, JobCode
from mapreduce.spec import JobSpec, Step
from mapreduce.task_context import TaskContext
from mapreduce.usercode import requirements
from mapreduce.usercode.event_loop import is_async
from mapreduce.usercode.loading import MAIN_FILE, find, load
from mapreduce.usercode.mentions import own_modules, uses
from mapreduce.usercode.source_files import read_source_files

_PARAMETERS = {
    "mapper": ("key", "value"),
    "batch mapper": ("batch",),
    "combiner": ("key", "values"),
    "reducer": ("key", "values"),
    "partitioner": ("key", "partitions"),
    "reader": ("file",),
    "writer": ("file", "pairs"),
    "folder function": ("key", "value"),
}
_STEP_ROLES = ("mapper", "combiner", "reducer", "partitioner")
_VERBS = {"mapper": "map", "reducer": "reduce"}


def fix_code(context: TaskContext) -> JobCode:
    """With sources, `JobCode.module` is the name of the one to run."""
    code, mounts = context.spec.code, context.settings.mounts
    if code is None:
        return JobCode()
    if code.inline is not None:
        main, contents = MAIN_FILE, {MAIN_FILE: code.inline.encode()}
    elif code.file is not None:
        main, contents = Path(code.file).name, read_source_files(Path(mounts.base, code.file))
    elif code.config_map is not None:
        main, contents = MAIN_FILE, config_map_files(code.config_map.name, mounts.code)
    else:
        main, contents = code.module or "", {}
    pinned = requirements.pin(context, code.requirements) if code.requirements else []
    return JobCode(main, contents, pinned)


def config_map_files(name: str, folder: str) -> dict[str, bytes]:
    if not folder:
        raise JobError(f"code.configMap: the ConfigMap {name} is not here; use code.file")
    # The kubelet keeps its own bookkeeping in names that start with two dots.
    files = [
        file
        for child in sorted(Path(folder).glob("[!.]*"))
        for file in (sorted(child.rglob("*")) if child.is_dir() else [child])
        if file.is_file()
    ]
    contents = {_path_of(file.relative_to(folder).as_posix()): file.read_bytes() for file in files}
    if MAIN_FILE not in contents:
        keys = ", ".join(contents) or "nothing"
        raise JobError(f"code.configMap: {name} needs the key {MAIN_FILE}, and holds {keys}")
    return contents


def _path_of(key: str) -> str:
    """A key cannot hold a slash, so a package's files go under their modules' names."""
    return key[:-3].replace(".", "/") + ".py" if key.endswith(".py") else key


def resolve_steps(
    context: TaskContext, code: JobCode, files: dict[str, list[InputFile]]
) -> list[Step]:
    spec = context.spec
    try:
        module = load(context, code, files).module
    except UserCodeError as error:
        raise JobError(str(error)) from None
    steps = spec.steps or [_default_step(spec, module)]
    for field, role, name in spec.model_copy(update={"steps": steps}).named_functions():
        is_default = not spec.steps and field.startswith("steps[")
        _check_function(module, "code" if is_default else field, role, name)
    if module and not spec.steps:
        _refuse_misnamed_functions(spec, code, module)
    return [
        step.model_copy(update={"partitions": step.partitions or spec.partitions})
        if step.reducer
        else step
        for step in steps
    ]


def _refuse_misnamed_functions(spec: JobSpec, code: JobCode, module: ModuleType) -> None:
    """The default step does without a function that it cannot find, so a typo would go unseen."""
    taken = {*_STEP_ROLES, *(name.partition(".")[0] for *_, name in spec.named_functions())}
    suspects = [
        (role, name, getattr(value, "__module__", None))
        for role in _STEP_ROLES
        if not hasattr(module, role)
        for name, value in vars(module).items()
        if callable(value) and name not in taken
        if _resembles(name, role)
    ]
    own = own_modules(code) if suspects else []
    homes = {module.__name__, *(each.name for each in own)}
    problems = [
        f"the code has no {role}, and nothing uses {name}: "
        f"rename it, or set {role} = None if the job needs none"
        for role, name, home in suspects
        if home in homes and not uses(own, name)
    ]
    if problems:
        raise JobError("\n".join(problems))


def _resembles(name: str, role: str) -> bool:
    """As `reduce`, `reduce_counts` and `WordReducer` do `reducer`."""
    words = {word.lower() for word in re.findall(r"[A-Z]?[a-z]+", name)}
    is_close = difflib.get_close_matches(role, [name.lower()], 1, 0.65)
    return bool(is_close or words & {role, _VERBS.get(role)})


def _default_step(spec: JobSpec, module: ModuleType | None) -> Step:
    roles = [role for role in _STEP_ROLES if getattr(module, role, None) is not None]
    if "reducer" not in roles and (shuffling := [role for role in roles if role != "mapper"]):
        raise JobError(
            f"the code defines {shuffling[0]} but no reducer: define one, "
            "or list a step with reducer: {builtin: identity}"
        )
    if not roles and not any(spec.named_functions()):
        raise JobError(
            "the code defines neither mapper nor reducer: "
            f"define one, or name your functions in steps{_defined(module, 'mapper')}"
        )
    return Step.model_validate({role: {"function": role} for role in roles})


def _check_function(module: ModuleType | None, field: str, role: str, name: str) -> None:
    found = find(module, name)
    if found is None:
        raise JobError(f"{field}: the code does not define {name}{_defined(module, name)}")
    if not callable(found):
        raise JobError(f"{field}: {name} is of type {type(found).__name__}, not a function")
    parameters: tuple[str, ...] = _PARAMETERS[role]
    if inspect.isclass(found):
        if not _accepts(found, ()):
            raise JobError(f"{field}: the class {name} must need no arguments; use task.params")
        if not any("__call__" in vars(base) for base in found.__mro__):
            call = ", ".join(("self", *parameters))
            raise JobError(f"{field}: the class {name} needs a method __call__({call})")
        found, name = inspect.getattr_static(found, "__call__"), f"{name}.__call__"
        if not inspect.isfunction(found):
            return
        parameters = ("self", *parameters)
    if is_async(found) and role not in ("mapper", "batch mapper", "reducer"):
        raise JobError(f"{field}: {name} may not be async: only a mapper or a reducer may")
    if not _accepts(found, parameters):
        hint = "; to take a batch, set batchSize" if role == "mapper" else ""
        raise JobError(f"{field}: as a {role}, {name} must take ({', '.join(parameters)}){hint}")


def _accepts(function: object, arguments: tuple[str, ...]) -> bool:
    assert callable(function)
    try:
        # A decorator may supply some of the arguments of the function that it wraps.
        inspect.signature(function, follow_wrapped=False).bind(*arguments)
    except TypeError:
        return False
    except ValueError:
        pass  # Compiled functions need not have a signature.
    return True


def _defined(module: ModuleType | None, wanted: str) -> str:
    names = [
        name
        for name, value in (vars(module) if module else {}).items()
        if callable(value) and not name.startswith("_")
    ]
    if close := difflib.get_close_matches(wanted, names, 1):
        return f" (it has {close[0]})"
    return f" (it has {', '.join(names[:10])})" if names else ""
