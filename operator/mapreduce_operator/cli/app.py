"""The list of commands, and how their errors end the program."""

import sys
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from mapreduce.errors import InfrastructureError, JobError
from mapreduce_operator.cli import options
from mapreduce_operator.cli.commands import files, starting, steering, watching, writing
from mapreduce_operator.cli.errors import BAD_USAGE, FAILED


class _Commands(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # The reader, such as `head`, has had enough. Typer exits quietly.
        except (JobError, InfrastructureError, OSError) as error:
            print(f"error: {error}", file=sys.stderr)
            raise typer.Exit(FAILED) from None
        except ValueError as error:
            from mapreduce_operator.api.resource import ManifestError

            if not isinstance(error, ManifestError):
                raise
            print(f"error: {error}", file=sys.stderr)
            raise typer.Exit(BAD_USAGE) from None


app = typer.Typer(
    cls=_Commands,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(version("mapreduce-operator"))
        raise typer.Exit


@app.callback()
def mapreduce(
    invocation: typer.Context,
    namespace: options.Namespace = None,
    context: options.Context = None,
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


app.command(rich_help_panel="Write")(writing.init)
app.command(rich_help_panel="Write")(writing.validate)
app.command(rich_help_panel="Write")(writing.render)
app.command(rich_help_panel="Run")(starting.run)
app.command(rich_help_panel="Run")(starting.submit)
app.command(rich_help_panel="Run")(starting.retry)
app.command("list", rich_help_panel="Watch")(watching.list_jobs)
app.command(rich_help_panel="Watch")(watching.status)
app.command(rich_help_panel="Watch")(watching.logs)
app.command(rich_help_panel="Watch")(watching.ui)
app.command(rich_help_panel="Data")(files.cat)
app.command(rich_help_panel="Data")(files.cp)
app.command(rich_help_panel="Change")(steering.suspend)
app.command(rich_help_panel="Change")(steering.resume)
app.command(rich_help_panel="Change")(steering.scale)
app.command(rich_help_panel="Change")(steering.delete)
