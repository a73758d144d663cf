"""The command on a Python that lacks what Python on Windows lacks. Paths stay as they are here."""

import sys

_START = """
import os, select, signal, sys

# These choose how to work as they load, and have their own way on Windows.
import asyncio, subprocess

for name in "fcntl grp pty pwd resource termios tty".split():
    sys.modules[name] = None
for module, names in {
    os: "fork getuid killpg pread preadv register_at_fork sched_getaffinity setsid O_NONBLOCK",
    select: "epoll poll",
    signal: "SIGALRM SIGCHLD SIGHUP SIGKILL SIGPIPE pthread_sigmask",
}.items():
    for name in names.split():
        delattr(module, name)
"""
_COMMAND = "from mapreduce_operator.cli import main; main()"


def python(code):
    return [sys.executable, "-c", _START + code]


MAPREDUCE = python(_COMMAND)
