"""Runs one command, moving its three pipes from one thread so that none can block another."""

import fcntl
import os
import selectors
import signal
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO, Self

PIPE_BYTES = 1 << 20
_POLL_SECONDS = 0.05
_GRACE_SECONDS = 2.0
"""How long the children of a command that has exited may hold its output open."""
_LEAST_WAIT = 0.002


class CommandProcess:
    """A context manager. Leaving it ends the command and all that it started."""

    def __init__(self, text: str, folder: Path, environment: Mapping[str, str]) -> None:
        self.left_children = False
        """They still held the command's output open when their time ran out."""
        with ExitStack() as opened:
            # The guard leads the command's process group, and ends it if this process is killed.
            self._guard = opened.enter_context(
                subprocess.Popen(
                    ["/bin/sh", "-c", "trap '' HUP INT TERM; read line; kill -9 0"],
                    stdin=subprocess.PIPE,
                    process_group=0,
                )
            )
            self._command = opened.enter_context(
                subprocess.Popen(
                    ["/bin/sh", "-c", text],
                    bufsize=0,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.PIPE,
                    cwd=folder,
                    env=environment,
                    process_group=self._guard.pid,
                )
            )
            opened.callback(self._kill)
            self._selector = opened.enter_context(selectors.DefaultSelector())
            self._stdin = self._watch(self._command.stdin, selectors.EVENT_WRITE)
            self._stdout = self._watch(self._command.stdout, selectors.EVENT_READ)
            self._stderr = self._watch(self._command.stderr, selectors.EVENT_READ)
            self._opened = opened.pop_all()
        self._unsent = memoryview(b"")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._opened.close()

    @property
    def status(self) -> int:
        return self._command.wait()

    def exchange(
        self, chunks: Iterator[bytes], on_stderr: Callable[[bytes], None]
    ) -> Iterator[bytes]:
        """What the command prints. It may leave some of `chunks` unread."""
        while self._selector.get_map() and self._command.poll() is None:
            for key, _ in self._selector.select(_POLL_SECONDS):
                if key.fileobj is self._stdin:
                    self._send(chunks)
                elif key.fileobj is self._stderr:
                    on_stderr(self._receive(self._stderr))
                elif data := self._receive(self._stdout):
                    yield data
        self._close(self._stdin)
        if self.status >= 0:
            yield from self._last_output(on_stderr)
        on_stderr(self._receive(self._stderr))

    def _last_output(self, on_stderr: Callable[[bytes], None]) -> Iterator[bytes]:
        yield self._receive(self._stdout)
        waited = 0.0
        while not self._stdout.closed and waited < _GRACE_SECONDS:
            began = time.monotonic()
            self._selector.select(_POLL_SECONDS)
            waited += max(time.monotonic() - began, _LEAST_WAIT)
            on_stderr(self._receive(self._stderr))
            if data := self._receive(self._stdout):
                yield data
        self.left_children = not self._stdout.closed

    def _watch(self, pipe: IO[bytes] | None, event: int) -> IO[bytes]:
        assert pipe is not None
        os.set_blocking(pipe.fileno(), False)
        # Fewer turns between the two processes. Only Linux has it, and a user has a quota.
        with suppress(AttributeError, PermissionError):
            fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, PIPE_BYTES)
        self._selector.register(pipe, event)
        return pipe

    def _close(self, pipe: IO[bytes]) -> None:
        if not pipe.closed:
            self._selector.unregister(pipe)
            pipe.close()

    def _send(self, chunks: Iterator[bytes]) -> None:
        if not self._unsent:
            self._unsent = memoryview(next(filter(None, chunks), b""))
        if self._unsent:
            with suppress(BrokenPipeError):
                self._unsent = self._unsent[self._stdin.write(self._unsent) or 0 :]
                return
        self._close(self._stdin)

    def _receive(self, pipe: IO[bytes]) -> bytes:
        """All that the pipe holds now."""
        data = None if pipe.closed else pipe.read(PIPE_BYTES)
        if data == b"":
            self._close(pipe)
        return data or b""

    def _kill(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._guard.pid, signal.SIGKILL)
        self._command.kill()  # It may have left the group.
