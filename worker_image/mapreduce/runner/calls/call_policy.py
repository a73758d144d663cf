"""How a mapper or reducer is to be called."""

from dataclasses import dataclass

from mapreduce.protocol.permits import RateLimit
from mapreduce.spec import Reducer

ASYNC_CONCURRENCY = 16
_CALL_MEMORY = 8 << 20


@dataclass(frozen=True)
class CallPolicy:
    is_async: bool = False
    concurrency: int = 1
    retries: int = 0
    skips: bool = False
    """A record that fails is left out."""
    rate_limit: RateLimit | None = None

    @classmethod
    def of(cls, chosen: Reducer | None, *, is_async: bool, skips: bool) -> "CallPolicy":
        if chosen is None:
            return cls(skips=skips)
        concurrency = chosen.concurrency or (ASYNC_CONCURRENCY if is_async else 1)
        limit = None
        if chosen.function and chosen.rate_limit:
            calls, unit = chosen.rate_limit.split("/")
            limit = RateLimit(chosen.function, int(calls), 60 if unit == "m" else 1)
        return cls(is_async, concurrency, chosen.retries or 0, skips, limit)

    @property
    def is_plain(self) -> bool:
        """The function can be called from the shuffle's own loops, with nothing held."""
        return self == CallPolicy()

    @property
    def is_inline(self) -> bool:
        """Calls are made one by one, on the task's own thread."""
        return self.concurrency == 1 and not self.is_async

    @property
    def memory(self) -> int:
        """The bytes of one call's values, and of its output, that stay off the disk."""
        return _CALL_MEMORY // self.concurrency
