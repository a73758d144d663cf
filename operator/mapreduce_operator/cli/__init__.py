"""The `mapreduce` command: flags, printing and exit codes, over `client/`.

`commands/` declares the flags and imports nothing heavy, because every command pays for it. This
file imports least of all, because a run starts the interpreter a second time.
"""

import gc
import io
import os
import sys

from mapreduce_operator.client.errors import CAN_RUN_JOBS

_IN_THIS_PROCESS = {"--sequential", "--sample"}
_RUNS_NO_TASKS = {"--submit", "--render", "--dry-run", "--help"}


def main() -> None:
    words = sys.argv[1:]
    flags = {word.partition("=")[0] for word in words}
    in_this_process = bool(flags & _IN_THIS_PROCESS)
    runs_locally = words[:1] in (["run"], ["streaming"]) and not flags & _RUNS_NO_TASKS
    runs_tasks = CAN_RUN_JOBS and (runs_locally or in_this_process)
    if runs_tasks and os.environ.get("PYTHONHASHSEED") != "0":
        # Tasks have this seed, and only a new interpreter can take it.
        os.execve(sys.executable, sys.orig_argv, {**os.environ, "PYTHONHASHSEED": "0"})
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A manifest is UTF-8 whatever the locale.
        sys.stdout.reconfigure(encoding="utf-8")
    if runs_tasks and not in_this_process:
        _run_with_workers()
    else:
        _run_command(None)


def _run_with_workers() -> None:
    from mapreduce_operator.local.worker_processes import ForkServer

    try:
        with ForkServer(from_this_process=True) as fork_server:
            _run_command(fork_server)
    except SystemExit as ending:
        if not isinstance(ending.code, int):
            raise
        # The tasks ran elsewhere, so taking the interpreter apart would only take time.
        for stream in filter(None, (sys.stdout, sys.stderr)):
            stream.flush()
        os._exit(ending.code)


def _run_command(fork_server: object) -> None:
    # Loading libraries makes many objects and no garbage.
    gc.set_threshold(200_000)
    from mapreduce_operator.cli.app import app

    try:
        app(obj=fork_server)
    finally:
        # Spares the interpreter a walk through every object on its way out.
        gc.freeze()


def complete_for_kubectl() -> None:
    """kubectl gives `kubectl_complete-mapreduce` the words so far, and reads a choice a line."""
    import shlex

    from mapreduce_operator.cli.app import app

    os.environ["_MAPREDUCE_COMPLETE"] = "complete_bash"
    os.environ["COMP_WORDS"] = shlex.join(["mapreduce", *sys.argv[1:]])
    os.environ["COMP_CWORD"] = str(len(sys.argv) - 1)
    app(prog_name="mapreduce")
