"""What makes a step's output, as named aspects with a digest for each.

Finished work is kept only while its fingerprint stays the same, and the first aspect that differs
is the reason that the user is given. When in doubt a fingerprint changes: a needless run costs
time, and a stale result is a wrong one.
"""

import copy
import os
import re
import shutil
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from msgspec.structs import replace

from mapreduce.protocol.plan import Fingerprint, InputFile, JobPlan
from mapreduce.spec import Function, JobSpec, Step, StepWorkers, Workers
from mapreduce.spec.functions import CALL_FIELDS, Partitioner
from mapreduce.usercode import task_facts
from mapreduce.usercode.digest import digest
from mapreduce.usercode.loading import MAIN_FILE, find, loaded_module
from mapreduce.usercode.modules import Modules
from mapreduce.usercode.reachable_code import ReachableCode
from mapreduce.usercode.stateless import folding_builtin
from mapreduce.usercode.syntax import Uses

if TYPE_CHECKING:
    from mapreduce.usercode.libraries import Library

Aspect = tuple[str, object]
_Program = tuple[str, str, bytes]
"""A word of a command, the file that it names, and what that holds."""

PARTITIONS = "the step's `partitions`"
OPERATIONS = "the list of operations"
FOLDS = "the combiner, which a builtin reducer also is,"
HOLDS_LINES = "whether the step has a command, and with that its combiner and its order of keys,"
_SHUFFLING = FOLDS, HOLDS_LINES, "the step's `combiner`"
UNSEEN = "a param that a library may read"
_UNKNOWN = "the code imports by a name or a path that it works out, so it may have"
_ORDER = "the order of the code"
_SCRIPTS = (".py", ".sh", ".awk", ".sed", ".pl", ".rb", ".R", ".js", ".jar")
_ROUND_LIMITS = ("max", "atMax")


class Reach(NamedTuple):
    """What a function with no source in the job's code can reach. Its `__reach__()` gives this."""

    aspects: list[Aspect]
    uses: Uses
    """Only its `imports`, `params` and `task` are filled in."""


def difference(earlier: Fingerprint | None, now: Fingerprint, *, output: bool) -> str | None:
    """Why work that `earlier` made cannot be kept, such as "the function `clean` changed"."""
    if earlier is None:
        return "the release that ran it kept no record of its code and input"
    sides = [(earlier.map, now.map), (earlier.reduce, now.reduce)]
    sides += [(earlier.output, now.output)] if output else []
    has_other_params = earlier.params and earlier.params != now.params
    return changed_aspect(sides) or (f"{UNSEEN} changed" if has_other_params else None)


def of_calls(map_side: dict[str, str]) -> dict[str, str]:
    """What decides the mapper's calls, whatever the reducer then has the map task do with them."""
    return {name: aspect for name, aspect in map_side.items() if name not in _SHUFFLING}


def changed_aspect(sides: list[tuple[dict[str, str], dict[str, str]]]) -> str | None:
    # An aspect that came or went is usually the result of one that changed.
    names = [name for old, new in sides for name in new if old.get(name, new[name]) != new[name]]
    names += [name for old, new in sides for name in sorted(old.keys() ^ new.keys())]
    names.sort(key=lambda name: (name == _ORDER, name in (FOLDS, HOLDS_LINES)))
    return f"{names[0]} changed" if names else None


def is_about_input(aspect: str) -> bool:
    return bool(re.fullmatch(r"the input .*|`(steps\[\d+\]\.)?inputs\[\d+\]`", aspect, re.DOTALL))


def with_fingerprints(spec: JobSpec, plan: JobPlan) -> JobPlan:
    """Call it where the job's code has been imported, since that decides what `sys.path` holds."""
    steps = _Steps(spec, replace(plan, imports={}, libraries={}, scripts={}))
    return replace(steps.plan, fingerprints=list(map(steps.fingerprint, range(len(plan.steps)))))


class _Steps:
    """Also notes in the plan what it finds on the disk."""

    def __init__(self, spec: JobSpec, plan: JobPlan) -> None:
        self._spec, self.plan, self._modules = spec, plan, Modules(plan.code)

    def fingerprint(self, index: int) -> Fingerprint:
        step, self._has_unseen_code = Step.model_validate(self.plan.steps[index]), False
        fields = without_call_fields(step.to_manifest())
        repeat = fields.get("repeat", {})
        limits = [repeat.pop(name, None) for name in _ROUND_LIMITS]
        reducing: list[Aspect] = [("the step's `reducer`", fields.pop("reducer", None))]
        for name in ("inputs", "workers", "cache"):
            fields.pop(name, None)
        mapping: list[Aspect] = [(f"the step's `{name}`", value) for name, value in fields.items()]
        reducing += self._calling([step.reducer])
        mappers = [step.mapper, step.combiner, step.partitioner]
        for field, owner, source in self._spec.all_inputs():
            if owner == index:
                path = str(self._spec.locate(source.path))
                reading = without_call_fields(source.to_manifest()) | {"path": path}
                mapping.append((f"`{field}`", reading))
                mapping.append((f"the input {path}", _identity(self.plan.inputs.get(field, []))))
                mappers += [source.mapper, _named(source.reader)]
        mapping += [*self._calling(mappers), *self._surroundings(step)]
        if step.reducer:
            mapping.append((FOLDS, folding_builtin(step)))
            mapping.append((HOLDS_LINES, step.has_command(self._spec.step_inputs(index))))
            mapping.append(("whether the step has a reducer", None))
        writing: list[Aspect] = [("`repeat`", limits)]
        if index + 1 == len(self.plan.steps):
            output = self._spec.output
            folder = output.folder.function if output.folder else None
            writing.append(("`output`", output.to_manifest()))
            writing += self._calling([_named(output.writer), _named(folder)])
        params = digest(self._spec.params) if self._has_unseen_code else ""
        return Fingerprint(_digests(mapping), _digests(reducing), _digests(writing), params)

    def _calling(self, called: list[Function | Partitioner | None]) -> Iterator[Aspect]:
        functions = [each.function for each in called if each and each.function]
        commands = [each.command for each in called if isinstance(each, Function) and each.command]
        if not functions and not commands:
            return
        uses = Uses()
        told = [getattr(find(loaded_module(), name), "__reach__", None) for name in functions]
        if is_told := bool(told) and all(told) and not commands:
            for tell in filter(None, told):
                reach: Reach = tell()
                yield from reach.aspects
                uses.add(reach.uses)
            reachable = self._importing(uses.imports)
            yield from self._code(reachable)
            uses.add(reachable.uses)
        elif functions:
            reachable = ReachableCode(self._modules, functions)
            yield from self._code(reachable)
            uses = reachable.uses
        programs = [aspect for command in commands for aspect in self._programs(command)]
        apart, read = self._read_by(uses, commands, programs)
        for name, content in sorted(self.plan.code.contents.items()):
            if name not in apart and (commands or not (is_told or name.endswith(".py"))):
                yield f"the file `{name}`", content
        yield from ((f"the program `{word}`", content) for word, _, content in programs)
        if commands:
            yield "`code.requirements`", self.plan.code.requirements
        for name, files in sorted(self.plan.files.items()):
            if name not in apart:
                yield f"the file `{name}`", _identity(files)
        yield from self._params(read.params, as_variables=bool(commands))
        yield from ((fact, None) for fact in sorted(read.facts))

    def _read_by(
        self, uses: Uses, commands: list[str], programs: list[_Program]
    ) -> tuple[set[str], task_facts.Reads]:
        """The files that only other commands run, and what else these functions may read.

        That is worth finding out only for a cache, or for a mapper whose sampled calls are reused.
        """
        steps = self._spec.steps or []
        samples = any(step.partitioner and step.partitioner.builtin == "range" for step in steps)
        if not self._spec.cache and (commands or not samples):
            return set(), task_facts.Reads(set(), {"*"} if commands else uses.params)
        (with_libraries := Uses()).add(uses)
        for library in self._libraries(uses):
            if library.name != "mapreduce-operator":
                with_libraries.add(library.uses)
        read = task_facts.read_by_functions(with_libraries)
        others = [each for each in self._commands if each not in commands]
        apart = set[str]()
        if others and self._spec.cache:
            apart = task_facts.others_scripts(commands, others, self._texts)
        if not commands:
            return apart - {f"{name}.py" for name in uses.imports}, read
        own, params = self._texts.keys() - apart, self._spec.params or {}
        texts = [command.encode() for command in commands]
        texts += [text for name in own - self._archives.keys() for text in self._texts[name]]
        reads = [read, *(self._archives[name] for name in own & self._archives.keys())]
        for _, path, text in programs:
            if task_facts.is_packed(path):
                reads.append(task_facts.read_by_archive(text, params))
            elif not task_facts.is_system_program(path):
                texts.append(text)
        reads.append(task_facts.read_by_commands(texts, params))
        return apart, task_facts.Reads(*(set().union(*each) for each in zip(*reads, strict=True)))

    @cached_property
    def _archives(self) -> dict[str, task_facts.Reads]:
        settings = filter(None, (step.streaming for step in self._spec.steps or []))
        listed = {archive.file for each in settings for archive in each.archives or []}
        contents, params = self.plan.code.contents, self._spec.params or {}
        return {
            name: task_facts.read_by_archive(contents.get(name, Path(name)), params)
            for name in self._texts
            if (name in listed or task_facts.is_packed(name)) and not Path(name).is_dir()
        }

    @cached_property
    def _commands(self) -> list[str]:
        called: list[Function | None] = [source.mapper for _, _, source in self._spec.all_inputs()]
        called += [f for s in self._spec.steps or [] for f in (s.mapper, s.combiner, s.reducer)]
        return [each.command for each in called if each and each.command]

    @cached_property
    def _texts(self) -> dict[str, list[bytes]]:
        """What each name in a command's folder holds."""
        contents = {name: [content] for name, content in self.plan.code.contents.items()}
        return contents | {name: task_facts.side_file_texts(name) for name in self.plan.files}

    def _importing(self, modules: set[str]) -> ReachableCode:
        """What a main module would reach that only imported these."""
        named = (name for name in sorted(modules) if all(map(str.isidentifier, name.split("."))))
        lines = (f"import {name}" for name in named if not self._modules.is_standard(name))
        contents = self.plan.code.contents | {MAIN_FILE: "\n".join(lines).encode()}
        return ReachableCode(Modules(replace(self.plan.code, contents=contents)), [])

    def _code(self, reachable: ReachableCode) -> Iterator[Aspect]:
        main = self._modules.main
        yield from ((statement.title, statement.text) for statement in reachable.statements)
        for name, module in sorted(reachable.modules.items()):
            yield f"the module `{name}`", module.syntax
        for module in filter(None, (main, *reachable.modules.values())):
            if module.file:
                self.plan.imports[module.name] = digest(module.content), digest(module.syntax)
        libraries = self._libraries(reachable.uses)
        is_compiled = any(module.statements is None for module in reachable.modules.values())
        self._has_unseen_code |= is_compiled or bool(libraries)
        for library in libraries:
            yield f"the library {library.name}", library.identity
        if not reachable.is_complete:
            yield _UNKNOWN, os.urandom(8)
        yield _ORDER, [statement.title for statement in reachable.statements]

    def _libraries(self, uses: Uses) -> "list[Library]":
        tops = sorted({name.partition(".")[0] for name in uses.imports})
        imported = [library for top in tops for library in self._modules.libraries(top)]
        self.plan.libraries.update((library.name, library.version) for library in imported)
        return self._modules.installed.with_dependencies(imported) if imported else []

    def _programs(self, command: str) -> Iterator[_Program]:
        """Those outside the working folder that a command's words name."""
        for word in re.findall(r"[^\s'\"`;|&<>()=]+", command):
            path = word if word.endswith(_SCRIPTS) and os.path.isabs(word) else shutil.which(word)
            if path and os.path.isabs(path):
                with suppress(OSError):
                    content = Path(path).read_bytes()
                    yield word, path, content
                    if path.endswith(_SCRIPTS) or content.startswith(b"#!"):
                        self.plan.scripts[path] = digest(content)

    def _params(self, read: set[str], *, as_variables: bool) -> Iterator[Aspect]:
        """One that only paths use shows in the files that they name.

        With a cache, one counts for functions only if they may read it. Any program that a command
        starts may read a variable, so there only the time that a schedule adds is let off.
        """
        spec = self._spec
        paths = [path for _, path in spec.all_paths()]
        for name, value in sorted((spec.params or {}).items()):
            is_let_off = spec.cache and (not as_variables or name == task_facts.SCHEDULED_TIME)
            is_explained = is_let_off or any(f"$({name})" in path for path in paths)
            if read & {name, "*"} or not is_explained:
                yield task_facts.param_aspect(name), value

    def _surroundings(self, step: Step) -> Iterator[Aspect]:
        yield "`workers.image`", self._spec.workers.image
        yield "the version of Python", sys.version_info[:3]
        if self._spec.cache:
            yield "`cache.version`", self._spec.cache.version
            yield "the release of mapreduce-operator", _release()
        yield from self._environment(self._spec.workers, "")
        if step.workers:
            yield from self._environment(step.workers, "the step's ")

    def _environment(self, workers: Workers | StepWorkers, whose: str) -> Iterator[Aspect]:
        for variable in workers.env or []:
            # A Secret's value is renewed, and a pod's field differs, with no change to the result.
            is_setting = "configMapKeyRef" in (variable.get("valueFrom") or {})
            value = os.environ.get(str(variable.get("name"))) if is_setting else None
            yield f"{whose}`workers.env`", (variable, value)
        for container in ((workers.template or {}).get("spec") or {}).get("containers") or []:
            for name in ("image", "env", "envFrom"):
                if container.get("name") == "worker" and name in container:
                    yield f"`{name}` in {whose}`workers.template`", container[name]


def without_call_fields(fields: dict[str, Any]) -> dict[str, Any]:
    """So that a job that a service turned away can go on more gently, and keep its work."""
    fields = copy.deepcopy(fields)
    for role in ("mapper", "reducer"):
        for name in CALL_FIELDS:
            fields.get(role, {}).pop(name, None)
    return fields


@cache
def _release() -> list[str]:
    """With pyarrow's, which decides the bytes of some formats."""
    from importlib.metadata import version

    return [version(name) for name in ("mapreduce-operator", "pyarrow")]


def _named(function: str | None) -> Function | None:
    return Function(function=function) if function else None


def _digests(aspects: list[Aspect]) -> dict[str, str]:
    contents = defaultdict(list)
    for name, content in aspects:
        contents[name].append(content)
    return {name: digest(content) for name, content in contents.items()}


def _identity(files: list[InputFile]) -> str:
    return digest([(f.path + f.query, f.size, f.version + f.stamp, f.edges_hash) for f in files])
