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
from collections.abc import Callable, Iterable, Iterator
from functools import partial

from mapreduce.errors import OutOfMemoryError
from mapreduce.runner.calls.call import Call, CallBlock, Crashes
from mapreduce.runner.calls.call_policy import CallPolicy
from mapreduce.runner.calls.rate_limiter import RateLimiter
from mapreduce.runner.yielded_batches import sort_output
from mapreduce.task_context import Progress
from mapreduce.usercode.calling import UserFunction
from mapreduce.usercode.event_loop import after_fork, run_on_loop

_PR_SET_PDEATHSIG = 1
_DIED, _RETURNED, _RAISED = range(3)


class _SharedMemory(ctypes.Structure):
    _fields_ = [(name, ctypes.c_int64) for name in ("index", "advances", "ending")]


class CrashSearch:
    def __init__(self, function: UserFunction, policy: CallPolicy) -> None:
        self.crashes: Crashes = {}
        self._function, self._policy = function, policy
        self._limiter = policy.rate_limit and RateLimiter(policy.rate_limit, self._tick)
        self.shared = _SharedMemory.from_buffer(mmap.mmap(-1, ctypes.sizeof(_SharedMemory)))

    def run(self, blocks: Iterable[CallBlock], progress: Progress) -> Crashes:
        progress.how_far = lambda: (self.shared.advances, 0.0)
        for block in blocks:
            self.search(block)
        return self.crashes

    def search(self, block: CallBlock) -> None:
        if block.is_batch:
            self._search_rows(Call(block, 0, block.size))
        elif self._limiter:
            # A child cannot ask for permits, so each makes one call.
            for call in block.calls():
                self._search_rows(call)
        else:
            self._search_records(block)

    def _search_records(self, block: CallBlock) -> None:
        shared = self.shared
        start, suspect = 0, -1

        def call_the_rest() -> None:
            for index in range(start, block.size):
                shared.index = index
                for again in (False, True):
                    with contextlib.suppress(BaseException):
                        self._call(Call(block, index), again)
                        break

        while start < block.size:
            shared.index = start
            if (death := self._in_child(call_the_rest)) is None:
                break
            start = shared.index
            if start == suspect:
                self.crashes[block.first + start, 1] = death
                block.skip(start, death)
                start += 1
            else:
                suspect = start

    def _search_rows(self, call: Call) -> None:
        """A batch that fails is halved until the bad rows stand alone."""
        work = partial(self._call, call, False)
        death = self._in_child(work)
        if call.size <= 1:
            if death and self._in_child(work):
                self.crashes[call.number, call.size] = death
                call.block.skip(call.index, death)
            return
        if death:
            self.crashes[call.number, call.size] = death
        # A row that raises may hide one that crashes, so such a batch is halved too.
        if death or self.shared.ending == _RAISED:
            for half in call.halves():
                self._search_rows(half)

    def _call(self, call: Call, again: bool) -> None:
        self._tick()
        make = partial(self._function, *call.block.arguments(call, again))
        output = run_on_loop(make) if self._policy.is_async else make()
        if call.block.is_batch:
            for _, run in sort_output(output):
                deque(run, maxlen=0)
        else:
            for _ in output or ():
                self._tick()

    def _tick(self) -> None:
        self.shared.advances += 1

    def _wait_for(self, child: int) -> int:
        return os.waitpid(child, 0)[1]

    def _in_child(self, work: Callable[[], None]) -> str | None:
        """How the child died, or None if it got to the end."""
        shared = self.shared
        shared.ending = _DIED
        if self._limiter:
            self._limiter.wait()
        with _file_offsets_kept():
            if (child := os.fork()) == 0:
                try:
                    _detach()
                    self._function = after_fork(self._function)
                    work()
                    shared.ending = _RETURNED
                except BaseException:
                    shared.ending = _RAISED
                finally:
                    os._exit(0)
            code = os.waitstatus_to_exitcode(self._wait_for(child))
        if shared.ending != _DIED:
            return None
        if code == -signal.SIGKILL:  # With more memory, the record may be a good one.
            raise OutOfMemoryError("the task's process")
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
