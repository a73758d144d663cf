"""What a command says when it cannot go on, and its exit codes."""

import os

CAN_RUN_JOBS = hasattr(os, "fork")

FAILED = 1
BAD_USAGE = 2
INTERRUPTED = 130


class CommandError(OSError):
    """Something outside the job is wrong, such as a cluster that is away or a name unknown."""


class NoSuchJobError(CommandError):
    pass


def refuse_on_windows(action: str) -> None:
    if not CAN_RUN_JOBS:
        raise CommandError(
            f"on Windows, {action} needs WSL (wsl --install). Commands for a cluster, such as "
            "submit, work without it"
        )
