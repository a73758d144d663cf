"""Starts a job's workers on one machine. Forking them from here pays for the imports only once.

Each line on stdin starts a worker, kills one or terminates all, and each line on stdout says that
one has ended. When stdin closes, however its writer died, every worker is killed.
"""

import contextlib
import json
import os
import signal
import sys
import traceback
from typing import Any, NoReturn

from mapreduce.worker.slot_parent import ended_children
from mapreduce.worker.start import EXIT_SIGNAL, prepare_to_fork, run_worker


def run_fork_server() -> int:
    prepare_to_fork()
    # Workers and their slot parents inherit this, so its end of file means that all are gone.
    exits = os.dup(sys.stdout.fileno())
    workers: dict[int, str] = {}

    def reap(*_: object) -> None:
        for pid, code in ended_children():
            _wake_slot_parents(pid)
            line = {"worker": workers.pop(pid), "status": code}
            with contextlib.suppress(BrokenPipeError):
                os.write(exits, json.dumps(line).encode() + b"\n")

    signal.signal(signal.SIGCHLD, reap)
    for line in sys.stdin:
        request = json.loads(line)
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGCHLD})
        if "environment" in request:
            workers[os.fork() or _become_worker(request)] = request["worker"]
        elif "terminate" in request:
            for pid in workers:
                os.kill(pid, EXIT_SIGNAL)
            # Now only the workers hold the pipe, so it ends when they have.
            for descriptor in (exits, sys.stdout.fileno()):
                os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
        else:
            for pid in [pid for pid, name in workers.items() if name == request["worker"]]:
                os.kill(pid, signal.SIGKILL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGCHLD})
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    for pid in workers:
        os.kill(pid, signal.SIGKILL)
    for pid in workers:
        os.waitpid(pid, 0)
        _wake_slot_parents(pid)
    os._exit(0)


def _wake_slot_parents(worker: int) -> None:
    """They end the worker's slots, which they cannot do if they were stopped along with it."""
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(worker, signal.SIGCONT)


def _become_worker(request: dict[str, Any]) -> NoReturn:
    try:
        os.setpgid(0, 0)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGCHLD})
        log = os.open(request["log"], os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(log, 1)
        os.dup2(log, 2)
        os.close(log)  # Or slots would look after each task for the job's file that has it.
        os.environ.update(request["environment"])
        run_worker()
    except BaseException:
        traceback.print_exc()
    os._exit(1)
