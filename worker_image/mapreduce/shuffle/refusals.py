"""Errors that the compiled and the portable loops raise alike."""

from typing import Any, NoReturn

from mapreduce.errors import JobError
from mapreduce.values import describe

MAX_PAIR_BYTES = 1 << 30


def changed_key(given: Any, yielded: Any) -> NoReturn:
    raise JobError(
        f"a combiner must keep its key, but was given {describe(given)} "
        f"and yielded {describe(yielded)}"
    )


def failed_fold(key: Any, error: BaseException) -> NoReturn:
    if not isinstance(error, JobError):
        raise error
    raise JobError(f"{error}, for the key {describe(key)}") from None


def large_pair(size: int) -> NoReturn:
    raise JobError(f"one pair takes {size:,} bytes, and the most is {MAX_PAIR_BYTES:,}")


def read_twice() -> NoReturn:
    raise RuntimeError(
        "`values` is a stream, and this is a second pass over it. Keep list(values) to read "
        "them twice, or iter(values) to read them in parts"
    )


def stale_values() -> NoReturn:
    raise RuntimeError(
        "`values` is a stream, which ends with the call for its key. Keep list(values) instead"
    )
