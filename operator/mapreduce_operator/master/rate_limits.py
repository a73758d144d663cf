"""Hands out the permits of each `rateLimit`, to workers in the order in which they asked."""

from collections import deque

from mapreduce.protocol.permits import (
    GRACE,
    LONGEST_GRANT,
    Grant,
    PermitRequest,
    PermitSeries,
    RateLimit,
)
from mapreduce_operator.master.workers import StreamState, Worker, WorkerPool

HORIZON = 0.5
"""No grant starts further ahead. It is longer than `INTERVAL`, so that no permit goes unused."""
MOST_REQUESTS = 1024
"""Of one worker, at a time."""


class RateLimits:
    def __init__(self, pool: WorkerPool, *, is_first_master: bool) -> None:
        self._pool, self._is_first_master = pool, is_first_master
        self._since: float | None = None
        self._series: dict[RateLimit, PermitSeries] = {}
        self._queues: dict[RateLimit, deque[tuple[Worker, int, float]]] = {}

    def ask(self, worker: Worker, request: PermitRequest, now: float) -> None:
        worker.asked_for_permits = now
        if len(worker.permit_requests) < MOST_REQUESTS:
            worker.permit_requests[request.number] = request
            self._queues.setdefault(request.limit, deque()).append((worker, request.number, now))

    def any_is_reached(self, now: float) -> bool:
        """A call that asked now would have to wait."""
        return any(series.next > now for series in self._series.values())

    def grant(self, now: float) -> None:
        """Call it only once no worker can still obey an earlier master."""
        if self._since is None:
            self._since = now
        if not self._queues:
            return
        for limit, queue in list(self._queues.items()):
            if limit not in self._series:
                last_granted = self._since + HORIZON + LONGEST_GRANT + GRACE
                start = now if self._is_first_master else last_granted + limit.interval
                self._series[limit] = PermitSeries(limit, start)
            series = self._series[limit]
            while queue and series.next <= now + HORIZON:
                worker, number, asked = queue.popleft()
                request = worker.permit_requests.pop(number, None)
                if request is not None and worker.connection is not StreamState.CLOSED:
                    first, count = series.take(request.count, now)
                    grant = Grant(number, count, first - now, now - asked)
                    self._pool.directive_for(worker).grants.append(grant)
            if not queue:
                del self._queues[limit]
