"""`code.requirements`: pinned once for the job, and installed once for each worker, by uv."""

import importlib.metadata
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from mapreduce.errors import InfrastructureError, JobError
from mapreduce.task_context import TaskContext
from mapreduce.usercode.digest import digest
from mapreduce.usercode.once_per_worker import fill_once

# A slot runs on these, so a job cannot have other versions of them.
_ENGINE_PACKAGES = ("msgspec", "numpy", "pyarrow", "pydantic", "xxhash")
_THEIR_DEPENDENCIES = ("annotated-types", "pydantic-core", "typing-extensions", "typing-inspection")
# uv reads none of pip's variables. For each: uv's name for it, and what separates its items.
_PIP_VARIABLES = {
    "PIP_INDEX_URL": ("UV_INDEX_URL", " "),
    "PIP_EXTRA_INDEX_URL": ("UV_EXTRA_INDEX_URL", " "),
    "PIP_FIND_LINKS": ("UV_FIND_LINKS", ","),
    "PIP_TRUSTED_HOST": ("UV_INSECURE_HOST", " "),
    "PIP_CERT": ("SSL_CERT_FILE", " "),
}


def pin(context: TaskContext, requirements: list[str]) -> list[str]:
    """Every package that `requirements` need, each at one version."""
    for line in requirements:
        if line.lstrip().startswith("-") or "\n" in line:
            raise JobError(
                f"code.requirements: {line!r} is not one package; "
                "to choose an index, set UV_INDEX_URL in workers.env"
            )
    engine = [
        f"{name}=={importlib.metadata.version(name)}"
        for name in _ENGINE_PACKAGES + _THEIR_DEPENDENCIES
    ]
    Path(context.settings.scratch).mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile("w", dir=context.settings.scratch) as constraints:
        constraints.write("\n".join(engine))
        constraints.flush()
        options = ["--no-header", "--no-annotate", "--constraint", constraints.name]
        result = _uv(context, ["compile", "-", *options], requirements)
    if result.returncode:
        message = f"code.requirements cannot be resolved:\n{result.stderr.strip()[-2000:]}"
        if fixed := [pinned for pinned in engine if pinned in result.stderr]:
            message += f"\nWorkers run on {', '.join(fixed)}; another version needs workers.image."
        raise JobError(message)
    return result.stdout.splitlines()


def install(context: TaskContext, pinned: list[str]) -> Path:
    """The folder that holds those of the packages that the worker's Python lacks."""

    def fill(folder: Path) -> None:
        if not (lacking := [line for line in pinned if not _in_image(line)]):
            return
        result = _uv(context, ["install", "--no-deps", "--target", str(folder), "-r", "-"], lacking)
        if result.returncode:
            raise InfrastructureError(
                f"code.requirements cannot be installed:\n{result.stderr.strip()[-2000:]}"
            )

    folder = Path(context.settings.scratch, "packages", digest(pinned))
    return fill_once(folder, fill, context.progress.tick)


def _in_image(pinned: str) -> bool:
    name, _, version = pinned.partition("==")
    try:
        return bool(version) and importlib.metadata.version(name) == version
    except importlib.metadata.PackageNotFoundError:
        return False


def _environment(context: TaskContext) -> dict[str, str]:
    environment = dict(os.environ)
    for pip_name, (uv_name, separator) in _PIP_VARIABLES.items():
        if value := os.environ.get(pip_name):
            environment.setdefault(uv_name, separator.join(value.split()))
    if context.settings.job.namespace:
        # In a pod, nothing but the scratch volume is sure to be writable.
        environment.setdefault("UV_CACHE_DIR", f"{context.settings.scratch}/uv-cache")
    return environment


def _uv(
    context: TaskContext, arguments: list[str], lines: list[str]
) -> subprocess.CompletedProcess[str]:
    from uv import find_uv_bin

    command = [find_uv_bin(), "pip", *arguments, "--python", sys.executable]
    command += ["--quiet", "--color=never"]
    if os.environ.get("PIP_NO_INDEX", "").lower() in ("1", "true", "yes", "on"):
        command.append("--no-index")
    base = context.settings.mounts.base
    text: str | None = "\n".join(lines)
    with subprocess.Popen(
        command,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        cwd=base if os.path.isdir(base) else None,
        env=_environment(context),
        text=True,
    ) as process:
        while True:
            try:
                output, errors = process.communicate(text, timeout=0.2)
                return subprocess.CompletedProcess(command, process.returncode, output, errors)
            except subprocess.TimeoutExpired:
                # A large download is not a hang, and uv gives up on a silent server by itself.
                context.progress.tick()
                text = None
