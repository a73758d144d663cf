"""Keeps a script that is its own job's code from starting that job again each time it loads."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from mapreduce.errors import JobError

# In the environment, so that a command that the script runs sees it too.
_VARIABLE = "MAPREDUCE_IMPORTING"
# A sequential run imports in its caller's process, whose other threads may start jobs meanwhile.
_earlier_threads: set[threading.Thread] = set()


@contextmanager
def importing_code() -> Iterator[None]:
    _earlier_threads.clear()
    _earlier_threads.update(set(threading.enumerate()) - {threading.current_thread()})
    os.environ[_VARIABLE] = "1"
    try:
        yield
    finally:
        os.environ.pop(_VARIABLE, None)


def refuse_to_start_from_an_import() -> None:
    if _VARIABLE in os.environ and threading.current_thread() not in _earlier_threads:
        raise JobError(
            "the job's code starts a job as it is imported, which every worker would repeat: "
            'put that call under `if __name__ == "__main__":`'
        )
