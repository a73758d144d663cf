"""The real master and the agents' relays, with slots that always want more."""

import random
from bisect import bisect_left
from functools import partial

import pytest

from mapreduce.protocol.control import Report
from mapreduce.protocol.permits import Grant, PermitRequest, RateLimit
from mapreduce.worker.permit_relay import PermitRelay
from mapreduce_operator.master.master import INTERVAL
from tests.master.driven_master import DrivenMaster
from tests.master.test_backups import with_a_straggler

STEP = 0.01


class Greedy:
    """Each worker calls as early or as late as its permits allow, and some grants are delayed."""

    def __init__(self, limit, workers, delayed=0.0):
        self.driven, self.limit = DrivenMaster(workers, len(workers)), limit
        self.relays = {worker: PermitRelay(lambda: None) for worker in workers}
        self.next_ask = dict.fromkeys(workers, 0.0)
        self.calls = {worker: [] for worker in workers}
        self.chance, self.delayed, self.on_the_way = random.Random(1), delayed, []

    def run(self, seconds):
        driven = self.driven
        for step in range(round(seconds / STEP)):
            driven.now += STEP
            for worker, relay in self.relays.items():
                if self.next_ask[worker] <= driven.now:
                    self.next_ask[worker] = float("inf")
                    relay.ask(PermitRequest(0, self.limit, 200), partial(self._use, worker))
                report = Report(permit_requests=relay.take_requests(driven.now))
                driven.master.report(worker, report, driven.now)
            if step % round(INTERVAL / STEP) == 0:
                driven.master.decide(driven.now)
            for worker, directive in driven.master.take_directives().items():
                delay = self.chance.uniform(0, 0.4) * (self.chance.random() < self.delayed)
                self.on_the_way += [(driven.now + delay, worker, each) for each in directive.grants]
            for arrival in [each for each in self.on_the_way if each[0] <= driven.now]:
                self.on_the_way.remove(arrival)
                self.relays[arrival[1]].deliver(arrival[2], driven.now)

    def restart(self):
        self.driven.restart()
        self.on_the_way.clear()
        for relay in self.relays.values():
            relay.begin_stream()

    def _use(self, worker, permits):
        first = permits.first + self.chance.choice([0, permits.grace])
        times = [first + n * self.limit.interval for n in range(permits.count)]
        self.calls[worker] += times
        self.next_ask[worker] = max(times, default=0)

    @property
    def busiest_period(self):
        times = sorted(time for calls in self.calls.values() for time in calls)
        period = self.limit.seconds - 1e-6
        return max(bisect_left(times, t + period) - n for n, t in enumerate(times))


@pytest.mark.parametrize("calls", [3, 20, 200])
def test_workers_share_nearly_all_of_the_limit(calls):
    job = Greedy(RateLimit("f", calls, 1), ["a1", "b1", "c1"])
    job.run(20)
    assert job.busiest_period <= 1.1 * calls
    assert min(map(len, job.calls.values())) >= 0.9 * calls * 20 / 3


@pytest.mark.parametrize(("calls", "seconds"), [(1, 1), (20, 1), (200, 1), (30, 60)])
def test_neither_late_grants_nor_new_masters_let_calls_bunch_up(calls, seconds):
    job = Greedy(RateLimit("f", calls, seconds), ["a1", "b1", "c1"], delayed=0.3)
    for run in range(8):
        job.run(4 + run / 7 + seconds / 10)
        job.restart()
    assert 0.5 * calls < job.busiest_period <= 1.1 * calls


def test_a_link_that_is_always_slow_loses_only_its_first_grant():
    relay, counts = PermitRelay(lambda: None), []
    for now in range(3):
        relay.ask(PermitRequest(0, RateLimit("f", 9, 1), 2), lambda got: counts.append(got.count))
        (request,) = relay.take_requests(now)
        relay.deliver(Grant(request.number, 2, 0, 0), now + 0.3)
    assert counts == [0, 2, 2]


@pytest.mark.parametrize(("pace", "backups"), [(0.05, 0), (0, 1)], ids=["slow", "stalled"])
def test_a_task_that_waits_for_permits_gets_a_backup_only_if_it_stalls(pace, backups):
    driven = with_a_straggler(pace)
    report = Report(permit_requests=[PermitRequest(0, RateLimit("f", 1, 1), 1)])
    driven.master.report("a1", report, driven.now)
    driven.wait(9)
    assert driven.status.steps[0].map.backups == backups
