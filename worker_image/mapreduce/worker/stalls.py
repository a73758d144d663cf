"""Tells the agent where the job's code stands, before the agent kills a slot for a timeout.

No one way reaches every stall. The thread that reports advances cannot run while a regular
expression holds the interpreter, and a signal's handler cannot while a library waits outside it.
If neither can, `faulthandler` still puts the stack in the log, though without the record.
"""

import contextlib
import faulthandler
import signal
import time
from collections.abc import Callable

from mapreduce.usercode.stacks import where_the_code_stands
from mapreduce.worker.slot_messages import Stall

SIGNAL = signal.SIGUSR2
SECONDS_TO_ANSWER = 0.5


class StallReporter:
    def __init__(self, send: Callable[[Stall], None]) -> None:
        self._send = send
        self._timeout = self._due = float("inf")
        signal.signal(SIGNAL, self._report)
        faulthandler.register(SIGNAL, all_threads=False, chain=True)

    def expect(self, timeout: float) -> None:
        self._timeout = timeout
        self.advanced()

    def advanced(self) -> None:
        self._due = time.monotonic() + self._timeout

    def stood_still(self) -> None:
        if time.monotonic() >= self._due:
            self.advanced()
            self._report()

    def _report(self, *_: object) -> None:
        with contextlib.suppress(Exception):  # The job's threads may be changing what is read.
            self._send(Stall(where_the_code_stands().encode(errors="backslashreplace").decode()))
