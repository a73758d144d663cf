"""The builtins `sum`, `min` and `max`, one value at a time.

Each gives the same answer however its values are bracketed, float rounding aside, so it may
serve as its own combiner.
"""

import decimal
import functools
from collections.abc import Callable, Iterable
from decimal import Decimal
from typing import Any

from mapreduce.errors import JobError
from mapreduce.values import describe, is_array

_EXACT = decimal.Context(decimal.MAX_PREC, Emin=decimal.MIN_EMIN, Emax=decimal.MAX_EMAX, traps=[])
_NUMBERS = (int, float, Decimal)


def add(total: Any, value: Any) -> Any:
    if not isinstance(value, _NUMBERS) and not is_array(value):
        raise JobError(f"builtin sum adds numbers and numpy arrays, but got {describe(value)}")
    try:
        if not (isinstance(total, _NUMBERS) and isinstance(value, _NUMBERS)):
            return _add_arrays(total, value)
        if isinstance(total, Decimal) or isinstance(value, Decimal):
            # A float raises the TypeError that is explained below.
            return _EXACT.add(total, value)  # type: ignore[arg-type]
        return total + value
    except (TypeError, ValueError, OverflowError) as error:
        raise JobError(
            f"builtin sum cannot add {describe(value)} to {describe(total)}: {error}"
        ) from None


def least(best: Any, value: Any) -> Any:
    return value if _is_below(value, best, "min") else best


def greatest(best: Any, value: Any) -> Any:
    return value if _is_below(best, value, "max") else best


FOLDS: dict[str, Callable[[Any, Any], Any]] = {"sum": add, "min": least, "max": greatest}


def fold(builtin: str, values: Iterable[Any]) -> Any:
    if builtin == "sum":
        return functools.reduce(add, values, 0)
    return functools.reduce(FOLDS[builtin], values)


def _is_below(left: Any, right: Any, builtin: str) -> bool:
    """Python's `<`, except that NaN is the greatest number, as it is among keys."""
    if isinstance(left, _NUMBERS) and isinstance(right, _NUMBERS):
        return not _is_nan(left) and (_is_nan(right) or left < right)
    try:
        if not isinstance(left, (set, frozenset)) and not is_array(left):
            return bool(left < right)
    except (TypeError, ValueError, ArithmeticError):
        pass
    raise JobError(f"builtin {builtin} cannot compare {describe(left)} with {describe(right)}")


def _is_nan(number: float | Decimal) -> bool:
    return number.is_nan() if isinstance(number, Decimal) else number != number


def _add_arrays(total: Any, value: Any) -> Any:
    import numpy as np

    if np.ndim(total) and np.ndim(value) and total.shape != value.shape:
        raise ValueError(f"the shapes {total.shape} and {value.shape} differ")
    total, value = _widened(total), _widened(value)
    result = np.asarray(total + value)
    if result.dtype == np.int64 and np.any((total ^ result) & (value ^ result) < 0):
        return np.asarray(np.asarray(total, object) + np.asarray(value, object), object)
    return result


def _widened(value: Any) -> Any:
    """Ints as int64, or as Python's own where that is too narrow; half floats as singles."""
    import numpy as np

    if isinstance(value, int) and abs(value) >= 1 << 63:
        return np.asarray(value, object)
    if not isinstance(value, np.ndarray):
        return value
    if value.dtype.kind in "biu":
        return value.astype(object if value.max(initial=0).item() >= 1 << 63 else np.int64)
    if value.dtype.kind not in "fcO":
        raise TypeError(f"{value.dtype} is not a number type")
    return value.astype(np.float32) if value.dtype == np.float16 else value
