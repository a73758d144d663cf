"""Arguments and flags that several commands share."""

import inspect
from collections.abc import Callable
from enum import StrEnum
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer


class Format(StrEnum):
    JSON = "json"
    YAML = "yaml"


def _assignments(texts: list[str] | None) -> list[str] | None:
    for text in texts or []:
        name, equals, _ = text.partition("=")
        if not name or not equals:
            raise typer.BadParameter(f"{text!r} is not NAME=VALUE")
    return texts


def as_dict(assignments: list[str] | None) -> dict[str, str]:
    return dict(text.split("=", 1) for text in assignments or [])


def as_volumes(assignments: list[str] | None) -> dict[str, Path]:
    return {claim: Path(folder).expanduser() for claim, folder in as_dict(assignments).items()}


ManifestFile = Annotated[
    Path,
    typer.Argument(metavar="JOB.yaml", help="The manifest, or - for stdin.", show_default=False),
]
PrintAs = Annotated[
    Format | None,
    typer.Option("--output", "-o", metavar="json|yaml", help="Print the resource on stdout."),
]
ParamValues = Annotated[
    list[str] | None,
    typer.Option("--param", "-p", metavar="K=V", callback=_assignments, help="Set a parameter."),
]
VolumeFolders = Annotated[
    list[str] | None,
    typer.Option(
        "--volume",
        metavar="CLAIM=DIR",
        callback=_assignments,
        help="The folder that stands for pvc://CLAIM. By default, CLAIM beside the manifest.",
    ),
]
CachePath = Annotated[
    str | None,
    typer.Option(
        "--cache", metavar="PATH", help="Keep finished work there, and run only what has changed."
    ),
]
WorkerCount = Annotated[
    int | None,
    typer.Option(
        "--workers",
        min=1,
        max=2000,
        metavar="N",
        help="Worker processes. By default the cores, or workers.count if fewer.",
    ),
]
Namespace = Annotated[
    str | None,
    typer.Option("--namespace", "-n", metavar="NAME", help="By default, the context's namespace."),
]
AllNamespaces = Annotated[bool, typer.Option("--all-namespaces", "-A", help="Every namespace.")]
KubeContext = Annotated[
    str | None, typer.Option("--context", metavar="NAME", help="The kubeconfig context to use.")
]
Kubeconfig = Annotated[
    Path | None,
    typer.Option("--kubeconfig", metavar="FILE", help="By default $KUBECONFIG, or ~/.kube/config."),
]
Local = Annotated[
    bool,
    typer.Option("--local", help="Runs on this machine. The default when there is no kubeconfig."),
]
Wait = Annotated[bool, typer.Option("--wait", help="Show progress, and exit with the result.")]
Image = Annotated[
    str | None,
    typer.Option(
        "--image",
        metavar="IMAGE",
        help="For the pod that mounts the claim. By default, the workers' image.",
    ),
]


Command = Callable[..., None]


def target_flags(**extra: Any) -> Callable[[Command], Command]:
    """Makes a command's first argument, a `Target`, from kubectl's flags and `extra` switches."""
    flags = extra | {"namespace": Namespace, "context": KubeContext, "kubeconfig": Kubeconfig}

    def decorate(command: Command) -> Command:
        @wraps(command)
        def with_target(**given: Any) -> None:
            from mapreduce_operator.client.target import Target

            command(Target(**{name: given.pop(name) for name in flags}), **given)

        # Typer reads a command's flags from its signature and annotations.
        _, *parameters = inspect.signature(command).parameters.values()
        for name, flag in flags.items():
            kind, default = inspect.Parameter.KEYWORD_ONLY, False if name in extra else None
            parameters.append(inspect.Parameter(name, kind, default=default, annotation=flag))
        vars(with_target)["__signature__"] = inspect.Signature(parameters)
        with_target.__annotations__ = {each.name: each.annotation for each in parameters}
        return with_target

    return decorate


def job_names(ctx: typer.Context, incomplete: str) -> list[str]:
    from mapreduce_operator.client.target import Target

    flags = [*ctx.find_root().params.items(), *ctx.params.items()]
    flag = {name: value for name, value in flags if value}.get
    target = Target(flag("namespace"), flag("context"), flag("kubeconfig"), bool(flag("local")))
    try:
        jobs = target.source().jobs()
    except (OSError, ValueError):
        return []
    return sorted({job.name for job in jobs if job.name.startswith(incomplete)})


Job = Annotated[
    str,
    typer.Argument(metavar="JOB", help="A job's name or manifest.", autocompletion=job_names),
]
Jobs = Annotated[
    list[str],
    typer.Argument(metavar="JOB", help="Names or manifests.", autocompletion=job_names),
]
