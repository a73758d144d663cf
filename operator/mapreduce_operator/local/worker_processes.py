"""The process that forks a run's workers.

This module imports little, so that a command can start the fork server first and let the two
processes load their libraries at the same time.
"""

import contextlib
import json
import os
import select
import subprocess
import sys
import time
from collections.abc import Iterator
from typing import Any, Self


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
    def __init__(self) -> None:
        # Its own session keeps Ctrl-C from it. It ends every worker when this process is gone.
        self._process = subprocess.Popen(
            # Without -P, a random.py in the user's folder would shadow the standard library's.
            [sys.executable, "-P", "-m", "mapreduce.worker", "--fork-server"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={
                "GRPC_VERBOSITY": "NONE",
                **os.environ,
                **proxy_variables(),
                "PYTHONHASHSEED": "0",
            },
            start_new_session=True,
            bufsize=0,
        )
        assert self._process.stdin is not None and self._process.stdout is not None
        self._requests, self._replies = self._process.stdin, self._process.stdout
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
            self._process.kill()
        self._requests.close()
        with self._replies:
            self._replies.read()
        self._process.wait()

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
