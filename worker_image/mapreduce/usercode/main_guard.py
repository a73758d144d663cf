"""Keeps a script that is its own job's code from starting that job again each time it loads."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from mapreduce.errors import JobError

# In the environment, so that a command that the script runs sees it too.
_VARIABLE = "MAPREDUCE_IMPORTING"


@contextmanager
def importing_code() -> Iterator[None]:
    os.environ[_VARIABLE] = "1"
    try:
        yield
    finally:
        os.environ.pop(_VARIABLE, None)


def refuse_to_start_from_an_import() -> None:
    if _VARIABLE in os.environ:
        raise JobError(
            "the job's code starts a job as it is imported, which every worker would repeat: "
            'put that call under `if __name__ == "__main__":`'
        )
