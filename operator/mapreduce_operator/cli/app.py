"""The list of commands, and how their errors end the program."""

import re
from collections.abc import Callable
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from mapreduce.errors import InfrastructureError, JobError
from mapreduce_operator.cli import options, streaming
from mapreduce_operator.cli.commands.cache import cache
from mapreduce_operator.cli.commands.cat_cp import cat, cp
from mapreduce_operator.cli.commands.init_validate_render import init, render, validate
from mapreduce_operator.cli.commands.list_status_logs_ui import list_jobs, logs, status, ui
from mapreduce_operator.cli.commands.run_submit_retry import retry, run, submit
from mapreduce_operator.cli.commands.suspend_resume_scale_delete import (
    delete,
    resume,
    scale,
    suspend,
)
from mapreduce_operator.client.errors import BAD_USAGE, FAILED
from mapreduce_operator.client.terminal import say, show

_ERRNO = re.compile(r"^\[Errno \d+\] ")
_HELP_PANELS: dict[str, dict[str, Callable[..., None]]] = {
    "Write a job": {"init": init, "validate": validate, "render": render},
    "Run it": {"run": run, "submit": submit, "retry": retry, "streaming": streaming.streaming},
    "Watch it": {"list": list_jobs, "status": status, "logs": logs, "ui": ui},
    "Move data": {"cat": cat, "cp": cp, "cache": cache},
    "Change it": {"suspend": suspend, "resume": resume, "scale": scale, "delete": delete},
}


class _Subcommands(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        for title, names in _HELP_PANELS.items():
            rows = [(name.ljust(9), self.commands[name].get_short_help_str(100)) for name in names]
            with formatter.section(title):
                formatter.write_dl(rows)

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        # kubectl takes `-n=team`, where the parser here would keep the `=` in the value.
        return super().parse_args(ctx, [re.sub("^(-[nop])=(?=.)", r"\1", word) for word in args])

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # The reader, such as `head`, has had enough. Typer exits quietly.
        except (JobError, InfrastructureError, OSError) as error:
            say(f"error: {_ERRNO.sub('', str(error))}")
            raise typer.Exit(FAILED) from None
        except ValueError as error:
            from mapreduce_operator.api.resource import ManifestError

            if not isinstance(error, ManifestError):
                raise
            say(f"error: {error}")
            raise typer.Exit(BAD_USAGE) from None


app = typer.Typer(
    cls=_Subcommands,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        show(version("mapreduce-operator"))
        raise typer.Exit


@app.callback()
def mapreduce(
    invocation: typer.Context,
    namespace: options.Namespace = None,
    context: options.KubeContext = None,
    kubeconfig: options.Kubeconfig = None,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Run MapReduce jobs on this machine and on Kubernetes."""
    # As with kubectl, these flags may come before the command.
    given = {"namespace": namespace, "context": context, "kubeconfig": kubeconfig}
    defaults = {name: value for name, value in given.items() if value is not None}
    invocation.default_map = {invocation.invoked_subcommand or "": defaults}


for _commands in _HELP_PANELS.values():
    for _name, _function in _commands.items():
        _settings = streaming.CONTEXT_SETTINGS if _name == "streaming" else None
        app.command(_name, context_settings=_settings)(_function)
