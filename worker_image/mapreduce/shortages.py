"""Says where a disk or the file descriptors have run out, and what to do about it."""

import errno
import os

_DISK = (errno.ENOSPC, errno.EDQUOT)


def describe_shortage(error: BaseException, scratch: str, *, on_cluster: bool) -> str | None:
    """None for any other error. One that names no file is from a write to `scratch`."""
    if not isinstance(error, OSError) or error.errno is None:
        return None
    path = str(error.filename or scratch)
    if error.errno in _DISK and not path.startswith(scratch):
        remedy = "Free some space there, or write to another disk"
    elif error.errno in _DISK and on_cluster:
        remedy = "Raise workers.scratch.size, or add workers so that each holds less"
    elif error.errno in _DISK:
        remedy = "Free some space there, or set MAPREDUCE_HOME to a folder on a larger disk"
    elif error.errno in (errno.EMFILE, errno.ENFILE):
        remedy = "Raise the limit (ulimit -n), or close the files that the job's code leaves open"
    elif error.errno == errno.EFBIG:
        remedy = "Raise the limit on a file's size (ulimit -f), or use another file system"
    else:
        return None
    return f"{os.strerror(error.errno)}: {path}. {remedy}"
