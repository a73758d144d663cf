"""Times with nanoseconds, which Arrow holds and Python's own types do not.

pandas has such types for two of the three, but a job's values may not depend on what is installed.
"""

import operator
import re
from collections.abc import Callable
from datetime import datetime, time, timedelta
from typing import Any

_MICROSECOND = timedelta(microseconds=1)


def nanoseconds_of(value: Any) -> int:
    """What a time holds beyond its microseconds, from 0 to 999. pandas uses the same names."""
    return getattr(value, "nanoseconds" if isinstance(value, timedelta) else "nanosecond", 0)


def in_microseconds(value: Any) -> Any:
    """As Python's own type."""
    if isinstance(value, datetime):
        return datetime.combine(value.date(), value.timetz())
    if isinstance(value, timedelta):
        return timedelta(value.days, value.seconds, value.microseconds)
    return time(*_clock(value), fold=value.fold)


def with_nanoseconds(value: Any, nanoseconds: int) -> Any:
    if not nanoseconds:
        return value
    fine: Any
    if isinstance(value, timedelta):
        fine = NanoTimedelta(value.days, value.seconds, value.microseconds)
        fine.nanoseconds = nanoseconds
        return fine
    if isinstance(value, datetime):
        fine = NanoDatetime.combine(value.date(), value.timetz())
    else:
        fine = NanoTime(*_clock(value), fold=value.fold)
    fine.nanosecond = nanoseconds
    return fine


def total_nanoseconds(span: timedelta) -> int:
    whole: int = in_microseconds(span) // _MICROSECOND
    return whole * 1000 + nanoseconds_of(span)


def split_nanoseconds(value: Any) -> tuple[Any, int]:
    return in_microseconds(value), nanoseconds_of(value)


def _clock(value: Any) -> tuple[int, int, int, int, Any]:
    return value.hour, value.minute, value.second, value.microsecond, value.tzinfo


def _comparison(compare: Callable[[Any, Any], bool]) -> Any:
    def method(self: Any, other: Any) -> Any:
        if not isinstance(other, datetime | time | timedelta):
            return NotImplemented
        return compare(split_nanoseconds(self), split_nanoseconds(other))

    return method


class _Nano:
    __eq__, __ne__ = _comparison(operator.eq), _comparison(operator.ne)
    __lt__, __le__ = _comparison(operator.lt), _comparison(operator.le)
    __gt__, __ge__ = _comparison(operator.gt), _comparison(operator.ge)

    def __hash__(self) -> int:
        return hash(in_microseconds(self))

    def __reduce_ex__(self, protocol: Any) -> Any:
        return with_nanoseconds, split_nanoseconds(self)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.isoformat()!r})"

    def isoformat(self, *arguments: Any, **options: Any) -> str:
        whole, rest = split_nanoseconds(self)
        if rest and "timespec" not in options and len(arguments) <= isinstance(self, datetime):
            text = whole.isoformat(*arguments, **options, timespec="microseconds")
            return re.sub(r"\.\d{6}", rf"\g<0>{rest:03}", text, count=1)
        return str(whole.isoformat(*arguments, **options))


class NanoDatetime(_Nano, datetime):
    nanosecond = 0


class NanoTime(_Nano, time):
    nanosecond = 0


class NanoTimedelta(_Nano, timedelta):
    nanoseconds = 0

    def isoformat(self) -> str:
        total = total_nanoseconds(self)
        seconds, rest = divmod(abs(total), 10**9)
        return f"{'-' * (total < 0)}PT{seconds}.{rest:09}S"

    def __str__(self) -> str:
        return (
            f"{in_microseconds(self)}{'' if self.microseconds else '.000000'}{self.nanoseconds:03}"
        )
