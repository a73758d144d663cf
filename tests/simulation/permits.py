"""Calls under a `rateLimit`: each worker's real relay, and slots that want every permit going."""

import random
from bisect import bisect_right
from collections import deque

from mapreduce.protocol.permits import PermitRequest, RateLimit
from mapreduce.worker.permit_relay import PermitRelay

LIMIT = RateLimit("mapper", 20, 1)


class RateLimitedCalls:
    """Of the whole job. A third of the seeds have a limit."""

    def __init__(self, seed):
        self.random, self.is_limited = random.Random(seed), seed % 3 == 0
        self.times = []

    def check(self):
        times = sorted(self.times)
        for first, time in enumerate(times):
            count = bisect_right(times, time + LIMIT.seconds - 1e-6) - first
            assert count <= LIMIT.calls * 1.1, f"{count} calls in a second break the rateLimit"


class ModelCaller:
    """One worker's calls. They are made between steps, each as late as its permit may allow."""

    def __init__(self, calls):
        self.calls, self.relay = calls, PermitRelay(lambda: None)
        self.permits, self.is_asking = deque(), False

    def take(self, granted):
        self.is_asking = False
        for number in range(granted.count):
            self.permits.append((granted.first + number * LIMIT.interval, granted.grace))

    def work(self, now, seconds, is_calling):
        while self.permits and self.permits[0][0] < now + seconds:
            due, grace = self.permits.popleft()
            time = max(now, due + self.calls.random.choice([0, 0, grace]))
            if is_calling and time <= due + grace:
                self.calls.times.append(time)
        if self.calls.is_limited and is_calling and not (self.permits or self.is_asking):
            self.is_asking = True
            self.relay.ask(PermitRequest(0, LIMIT, 100), self.take)
