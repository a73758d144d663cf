"""Flushes the files that the job's code keeps open from one task to the next."""

import contextlib
import fcntl
import gc
import io
import os
import stat

_BUFFERING = {io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom}


def flush_open_files() -> None:
    """A finished task does not run again, so what it wrote must survive the death of its slot."""
    descriptors = {fd for fd in map(int, os.listdir("/dev/fd")) if fd > 2 and _writes_a_file(fd)}
    # Walking the heap takes milliseconds, and most jobs keep no file open.
    if not descriptors:
        return
    for file in [each for each in gc.get_objects() if type(each) in _BUFFERING]:
        # It may be closed, or have no descriptor.
        with contextlib.suppress(ValueError, AttributeError):
            if file.fileno() in descriptors:
                try:
                    file.flush()
                except OSError as error:
                    error.filename = file.name
                    raise


def _writes_a_file(descriptor: int) -> bool:
    try:
        mode = fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE
        return mode != os.O_RDONLY and stat.S_ISREG(os.fstat(descriptor).st_mode)
    except OSError:
        return False
