"""The process that forks a run's workers.

This module imports little, so that a command can start the fork server first and let the two
processes load their own libraries at the same time.
"""

import contextlib
import gc
import io
import json
import os
import runpy
import select
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from typing import Any, Self

_MODULE, _FLAG = "mapreduce.worker", "--fork-server"
_NEEDED_BY_BOTH = ("mapreduce.protocol.channels", "mapreduce.task_context")

_Started = tuple[int, Callable[[], object]]
"""Its id, and what waits for its end."""


def proxy_variables() -> dict[str, str]:
    """macOS crashes a forked process that asks for the system's proxies, so they are asked here.

    Python, and through it boto3 and requests, asks only if no `*_proxy` variable is set.
    """
    if sys.platform == "darwin":
        from urllib.request import getproxies, getproxies_environment

        if not getproxies_environment():
            proxies = getproxies() | {"no": "localhost,127.0.0.1,::1"}
            return {f"{scheme}_proxy": url for scheme, url in proxies.items()}
    return {}


class ForkServer:
    """Its own session keeps Ctrl-C from it. It ends every worker when this process is gone."""

    def __init__(self, *, from_this_process: bool = False) -> None:
        """`from_this_process` is for a command that has just begun, and so has no threads."""
        their_requests, requests = os.pipe()
        replies, their_replies = os.pipe()
        self._requests, self._replies = io.FileIO(requests, "w"), io.FileIO(replies)
        # macOS's libraries do not survive a fork, and a copy keeps this process's hash seed.
        can_fork = from_this_process and sys.platform == "linux"
        start = _fork if can_fork and not sys.flags.hash_randomization else _spawn
        try:
            self._pid, self._wait = start(their_requests, their_replies)
        finally:
            os.close(their_requests)
            os.close(their_replies)
        self._partial, self._used = b"", False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, raised: type[BaseException] | None, *_: object) -> None:
        with contextlib.closing(self):
            if raised is KeyboardInterrupt and self._used and not self._requests.closed:
                self._let_slots_exit()

    def fileno(self) -> int:
        """Readable when `exits` has something."""
        return self._replies.fileno()

    def start(self, worker: str, environment: dict[str, str], log: str) -> None:
        self._used = True
        self._send({"worker": worker, "environment": environment, "log": log})

    def kill(self, worker: str) -> None:
        self._send({"worker": worker})

    def exits(self) -> Iterator[tuple[str, int]]:
        data = self._replies.read(65536)
        if not data:
            raise EOFError("the process that starts workers has ended")
        *lines, self._partial = (self._partial + data).split(b"\n")
        for reply in map(json.loads, lines):
            yield reply["worker"], reply["status"]

    def close(self) -> None:
        """Returns when every worker and task process is gone."""
        if self._requests.closed:
            return
        if not self._used:
            os.kill(self._pid, signal.SIGKILL)
        self._requests.close()
        with self._replies:
            self._replies.read()
        self._wait()

    def _let_slots_exit(self) -> None:
        """A resumed run keeps finished tasks, so their exit hooks must run now or never."""
        from mapreduce.protocol.control import EXIT_SECONDS, STOP_SECONDS

        self._send({"terminate": True})
        deadline = time.monotonic() + STOP_SECONDS + EXIT_SECONDS
        while select.select([self._replies], [], [], max(0, deadline - time.monotonic()))[0]:
            if not self._replies.read(65536):
                return

    def _send(self, request: dict[str, Any]) -> None:
        with contextlib.suppress(BrokenPipeError):
            self._requests.write(json.dumps(request).encode() + b"\n")


def _environment() -> dict[str, str]:
    return {"GRPC_VERBOSITY": "NONE", **os.environ, **proxy_variables(), "PYTHONHASHSEED": "0"}


def _spawn(requests: int, replies: int) -> _Started:
    process = subprocess.Popen(
        # Without -P, a random.py in the user's folder would shadow the standard library's.
        [sys.executable, "-P", "-m", _MODULE, _FLAG],
        stdin=requests,
        stdout=replies,
        env=_environment(),
        start_new_session=True,
    )
    return process.pid, process.wait


def _fork(requests: int, replies: int) -> _Started:
    """What both processes need is then loaded once, and held in memory once."""
    environment = _environment()
    if not sys.flags.safe_path:
        del sys.path[0]  # As -P does.
    # Looking for pydantic's plugins reads the metadata of every installed package.
    os.environ["PYDANTIC_DISABLE_PLUGINS"] = "1"
    gc.disable()
    for name in _NEEDED_BY_BOTH:
        import_module(name)
    gc.freeze()
    gc.enable()
    if pid := os.fork():
        return pid, partial(os.waitpid, pid, 0)
    try:
        os.setsid()
        os.dup2(requests, 0)
        os.dup2(replies, 1)
        os.closerange(3, max(map(int, os.listdir("/dev/fd"))) + 1)
        sys.stdin, sys.stdout = open(0, closefd=False), open(1, "w", closefd=False)  # noqa: SIM115
        del os.environ["PYDANTIC_DISABLE_PLUGINS"]
        os.environ.update(environment)
        sys.argv[1:] = [_FLAG]
        runpy.run_module(_MODULE, run_name="__main__", alter_sys=True)
    except BaseException:
        sys.excepthook(*sys.exc_info())
    finally:
        os._exit(1)
