"""Finds the records that kill the process, after an attempt has died of one.

The paper's workers name the record in a last gasp to the master, which costs two runs of the task
for each bad record. Here a forked child runs a block and throws its output away, noting each
record's number in shared memory. When it dies, the next child starts at that record. So one pass
finds them all, and the real run leaves them out.
"""

import contextlib
import ctypes
import faulthandler
import fcntl
import mmap
import os
import resource
import signal
import sys
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

from mapreduce.errors import Fault, Skip
from mapreduce.runner.bad_records.skipping import Arguments, Guard
from mapreduce.runner.yielded_batches import sort_output
from mapreduce.usercode.calling import UserFunction

_PR_SET_PDEATHSIG = 1
# The cells of the shared memory.
_INDEX, _STEPS, _OUTCOME = range(3)
_DIED, _RETURNED, _RAISED = range(3)


class CrashSearch(Guard):
    def __init__(self) -> None:
        super().__init__({})
        self._shared = memoryview(mmap.mmap(-1, 24)).cast("q")
        self._steps = self._shared[_STEPS:]

    def call_each(
        self, function: UserFunction, arguments: Arguments, indexes: Iterator[int], skip: Skip
    ) -> None:
        shared, size = self._shared, len(list(indexes))
        start, suspect = 0, -1

        def call_the_rest() -> None:
            for index in range(start, size):
                shared[_INDEX] = index
                for again in (False, True):
                    self.advance()
                    with contextlib.suppress(BaseException):
                        for _ in function(*arguments(index, again)) or ():
                            self.advance()
                        break

        while start < size:
            shared[_INDEX] = start
            if (death := self._in_child(call_the_rest)) is None:
                break
            start = shared[_INDEX]
            if start == suspect:
                self.crashes[self._first + start, 1] = death
                skip(start, death)
                start += 1
            else:
                suspect = start
        self._first += size

    def _try_rows(self, function: UserFunction, rows: Any, first: int) -> Fault | None:
        def call() -> None:
            for _, run in sort_output(function(rows)):
                deque(run, maxlen=0)

        self.advance()
        if death := self._in_child(call):
            self.crashes[first, rows.num_rows] = death
            return death
        self.crashes.pop((first, rows.num_rows), None)
        # A row that raises may hide one that crashes, so such a batch is halved too.
        return "raised" if self._shared[_OUTCOME] == _RAISED and rows.num_rows > 1 else None

    def _in_child(self, work: Callable[[], None]) -> str | None:
        """How the child died, or None if it got to the end."""
        shared = self._shared
        shared[_OUTCOME] = _DIED
        with _file_offsets_kept():
            if (child := os.fork()) == 0:
                try:
                    _detach()
                    work()
                    shared[_OUTCOME] = _RETURNED
                except BaseException:
                    shared[_OUTCOME] = _RAISED
                finally:
                    os._exit(0)
            code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        if shared[_OUTCOME] != _DIED:
            return None
        if code < 0:
            return f"the process was killed by signal {-code} ({signal.strsignal(-code)})"
        return f"the process exited with status {code}"


def _detach() -> None:
    """Make the child silent, quick to die, and unable to outlive its slot."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    faulthandler.disable()
    nowhere = os.open(os.devnull, os.O_WRONLY)
    os.dup2(nowhere, 1)
    os.dup2(nowhere, 2)


@contextlib.contextmanager
def _file_offsets_kept() -> Iterator[None]:
    """A child shares its parent's offsets, and the user's code may be reading a file of its own."""
    offsets = {}
    for descriptor in map(int, os.listdir("/dev/fd")):
        with contextlib.suppress(OSError):
            if fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY:
                offsets[descriptor] = os.lseek(descriptor, 0, os.SEEK_CUR)
    yield
    for descriptor, offset in offsets.items():
        with contextlib.suppress(OSError):
            os.lseek(descriptor, offset, os.SEEK_SET)
