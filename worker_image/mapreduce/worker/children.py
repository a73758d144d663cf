"""Waits for a process's next request, and meanwhile sees each of its children end.

A handler for SIGCHLD would not do. Python runs one only between instructions, so a signal that
comes just before a blocking read waits as long as the read does.
"""

import contextlib
import os
import select
import signal
from collections.abc import Iterator


def signal_process_group(leader: int, number: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, number)


class Children:
    def __init__(self) -> None:
        self._signals, self._wakeup = os.pipe()
        os.set_blocking(self._wakeup, False)
        signal.set_wakeup_fd(self._wakeup, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)

    def ending_before_input(self, descriptor: int) -> Iterator[tuple[int, int]]:
        """Each child's process id and exit code, until `descriptor` can be read."""
        ready: list[int] = []
        while descriptor not in ready:
            ready = select.select([descriptor, self._signals], [], [])[0]
            if self._signals in ready:
                os.read(self._signals, 4096)
            with contextlib.suppress(ChildProcessError):
                while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                    yield ended[0], os.waitstatus_to_exitcode(ended[1])

    def fork(self) -> int:
        """The child's signals are as they were before."""
        if (pid := os.fork()) == 0:
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            signal.set_wakeup_fd(-1)
            os.close(self._signals)
            os.close(self._wakeup)
        return pid
