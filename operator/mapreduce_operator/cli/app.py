"""The list of commands, and how their errors end the program."""

import sys
from typing import Any

import typer
from typer.core import TyperGroup

from mapreduce.errors import InfrastructureError, JobError
from mapreduce_operator.cli.commands import starting
from mapreduce_operator.cli.errors import BAD_USAGE, FAILED, CommandError


class _Commands(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # The reader, such as `head`, has had enough. Typer exits quietly.
        except (CommandError, JobError, InfrastructureError, OSError) as error:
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


@app.callback()
def mapreduce() -> None:
    """Run MapReduce jobs on this machine and on Kubernetes."""


app.command()(starting.run)
