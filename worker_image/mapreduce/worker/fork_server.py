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
from collections.abc import Collection
from typing import Any, NoReturn

from mapreduce.worker.children import Children, signal_process_group
from mapreduce.worker.start import EXIT_SIGNAL, prepare_to_fork, run_worker

_WAKE_SLOT_PARENTS = signal.SIGCONT
"""They end a worker's slots, which they cannot do if they were stopped along with it."""


def run_fork_server() -> int:
    prepare_to_fork()
    # Workers and their slot parents inherit this, so its end of file means that all are gone.
    exits = os.dup(sys.stdout.fileno())
    workers: dict[int, str] = {}
    children, unread = Children(), b""
    while True:
        while b"\n" not in unread:
            for pid, code in children.ending_before_input(sys.stdin.fileno()):
                signal_process_group(pid, _WAKE_SLOT_PARENTS)
                ended = {"worker": workers.pop(pid), "status": code}
                with contextlib.suppress(BrokenPipeError):
                    os.write(exits, json.dumps(ended).encode() + b"\n")
            unread += os.read(sys.stdin.fileno(), 65536) or _end(workers)
        line, _, unread = unread.partition(b"\n")
        request = json.loads(line)
        if "environment" in request:
            workers[children.fork() or _become_worker(request)] = request["worker"]
        elif "terminate" in request:
            for pid in workers:
                os.kill(pid, EXIT_SIGNAL)
            # Now only the workers hold the pipe, so it ends when they have.
            for descriptor in (exits, sys.stdout.fileno()):
                os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
        else:
            for pid in [pid for pid, name in workers.items() if name == request["worker"]]:
                os.kill(pid, signal.SIGKILL)


def _end(workers: Collection[int]) -> NoReturn:
    for pid in workers:
        os.kill(pid, signal.SIGKILL)
    for pid in workers:
        os.waitpid(pid, 0)
        signal_process_group(pid, _WAKE_SLOT_PARENTS)
    os._exit(0)


def _become_worker(request: dict[str, Any]) -> NoReturn:
    try:
        os.setpgid(0, 0)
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
