"""Starts `python -m` as a fork of a process that has loaded the product.

Imports are most of a small job's processor time. A test of what happens at start-up needs a new
interpreter, which `tests.cli.shell.Shell` starts.
"""

import functools
import json
import os
import runpy
import select
import signal
import socket
import struct
import subprocess
import sys
from contextlib import suppress

_NUMBER = struct.Struct("i")


class PreloadedProcess:
    """Like `subprocess.Popen`. `streams` are the descriptors of stdin, stdout and stderr."""

    def __init__(self, words, streams, environment, folder=".", new_session=False):
        environment = environment | {"PYTHONHASHSEED": "0"}
        read_at_start = frozenset(item for item in environment.items() if "PYTHON" in item[0])
        self._waiter, theirs = socket.socketpair()
        with theirs:
            socket.send_fds(_server(read_at_start)[0], [b"s"], [theirs.fileno(), *streams])
        request = [words, environment, os.path.abspath(folder), new_session]
        self._waiter.sendall(json.dumps(request).encode())
        self._waiter.shutdown(socket.SHUT_WR)
        self.pid, self.returncode = self._receive(), None

    def poll(self, timeout=0):
        if self.returncode is None and select.select([self._waiter], [], [], timeout)[0]:
            with self._waiter:
                self.returncode = self._receive()
        return self.returncode

    def wait(self, timeout=None):
        assert self.poll(timeout) is not None, f"still running after {timeout} s"
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def kill(self):
        self.send_signal(signal.SIGKILL)

    def _receive(self):
        return _NUMBER.unpack(self._waiter.recv(_NUMBER.size))[0]


@functools.cache
def _server(variables):
    """One for each setting of the variables that are read at start. It ends with this process."""
    ours, theirs = socket.socketpair()
    environment = os.environ | dict(variables)
    with theirs:
        command = [sys.executable, "-P", __file__]
        return ours, subprocess.Popen(command, stdin=theirs, env=environment)


def _serve():
    """Returns only in a new process, with its command line."""
    import mapreduce_operator.cli.app
    import mapreduce_operator.cli.run_manifest
    import mapreduce_operator.local.run  # noqa: F401
    from mapreduce.worker.start import prepare_to_fork

    prepare_to_fork()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    with socket.socket(fileno=os.dup(0)) as requests:
        while descriptors := socket.recv_fds(requests, 1, 4)[1]:
            if os.fork() == 0:
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                return _fork_and_report(*descriptors)
            for descriptor in descriptors:
                os.close(descriptor)
    os._exit(0)


def _fork_and_report(test, *streams):
    with open(test, "rb", closefd=False) as request:
        words, environment, folder, new_session = json.load(request)
    if pid := os.fork():
        for stream in streams:
            os.close(stream)
        os.write(test, _NUMBER.pack(pid))
        os.write(test, _NUMBER.pack(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])))
        os._exit(0)
    if new_session:
        os.setsid()
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
    for descriptor in (test, *streams):
        os.close(descriptor)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    return words


if __name__ == "__main__":
    sys.argv = _serve()
    runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
