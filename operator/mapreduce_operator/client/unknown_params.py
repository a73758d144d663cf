"""Refuses a misspelt `--param`, which would leave the default of the one that was meant."""

import difflib
import json
import os
from contextlib import suppress

from mapreduce.errors import JobError
from mapreduce.protocol.plan import JobCode
from mapreduce.spec import Function
from mapreduce.usercode.source_files import read_source_files
from mapreduce_operator.api.manifest import Manifest
from mapreduce_operator.api.resource import ManifestError

_LARGEST_SCRIPT = 1 << 20


def refuse_unknown_params(manifest: Manifest) -> None:
    if not manifest.added_params:
        return
    # Imported late, since most runs have no need of it.
    from mapreduce.usercode.mentions import mentions, own_modules, unpacks_param

    spec, code, contents = manifest.job.spec, _code(manifest), _scripts(manifest)
    if code is None or contents is None or (code.module and not own_modules(code)):
        return
    written = json.dumps(spec.model_dump(exclude={"code", "params"}), ensure_ascii=False)
    for name in manifest.added_params:
        if not (
            f"$({name})" in written or mentions(code, name, contents) or unpacks_param(code, name)
        ):
            listed = (spec.params or {}).keys() - manifest.added_params
            close = "".join(f" (it has {n})" for n in difflib.get_close_matches(name, listed, 1))
            raise ManifestError(
                f"the param {name} is mentioned by neither the code nor the manifest{close}: "
                "correct its name, or list it in params"
            )


def _code(manifest: Manifest) -> JobCode | None:
    """None if it is not on this machine."""
    code = manifest.job.spec.code
    if code is None:
        return JobCode()
    if code.inline is not None:
        return JobCode("job.py", {"job.py": code.inline.encode()})
    if code.file:
        with suppress(JobError):  # Planning or packing says so.
            contents = read_source_files(manifest.base / code.file)
            return JobCode(next(iter(contents)), contents)
    if code.module:
        return JobCode(code.module)
    keys = manifest.config_map_files() or {}
    return JobCode("job.py", keys) if "job.py" in keys else None


def _scripts(manifest: Manifest) -> list[bytes] | None:
    """The commands, and those of `files` that may be code. None if some are not on this machine."""
    spec = manifest.job.spec
    called: list[Function | None] = [source.mapper for _, _, source in spec.all_inputs()]
    called += [f for step in spec.steps or [] for f in (step.mapper, step.combiner, step.reducer)]
    commands = [each.command.encode() for each in called if each and each.command]
    contents = list(commands)
    for name, path in (spec.files or {}).items():
        location = spec.locate(path)
        local_path = manifest.base / os.path.expanduser(location.path)
        if location.scheme or not local_path.exists():
            if commands or name.endswith(".py") or name.isidentifier():
                return None
            continue
        for file in local_path.rglob("*") if local_path.is_dir() else [local_path]:
            may_be_code = commands or file.suffix == ".py"
            if may_be_code and file.is_file() and file.stat().st_size <= _LARGEST_SCRIPT:
                contents.append(file.read_bytes())
    return contents
