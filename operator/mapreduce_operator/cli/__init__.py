"""The `mapreduce` command: flags, printing and exit codes, over `client/`.

`commands/` declares the flags and imports nothing heavy, because every command pays for it.
"""

import contextlib
import gc
import io
import os
import shlex
import sys

from mapreduce_operator.client.errors import CAN_RUN_JOBS
from mapreduce_operator.local.worker_processes import ForkServer


def main() -> None:
    words = sys.argv[1:]
    flags = {word.partition("=")[0] for word in words}
    in_this_process = bool(flags & {"--sequential", "--sample"})
    if CAN_RUN_JOBS and in_this_process and os.environ.get("PYTHONHASHSEED") != "0":
        # Workers have this seed, and only a new interpreter can take it.
        os.execve(sys.executable, sys.orig_argv, {**os.environ, "PYTHONHASHSEED": "0"})
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A manifest is UTF-8 whatever the locale.
        sys.stdout.reconfigure(encoding="utf-8")
    # Started first, the workers' parent loads its libraries while this process loads its own.
    runs_locally = words[:1] in (["run"], ["streaming"]) and not flags & {"--submit", "--render"}
    needs_workers = CAN_RUN_JOBS and runs_locally and not in_this_process
    with ForkServer() if needs_workers else contextlib.nullcontext() as fork_server:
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
    from mapreduce_operator.cli.app import app

    os.environ["_MAPREDUCE_COMPLETE"] = "complete_bash"
    os.environ["COMP_WORDS"] = shlex.join(["mapreduce", *sys.argv[1:]])
    os.environ["COMP_CWORD"] = str(len(sys.argv) - 1)
    app(prog_name="mapreduce")
