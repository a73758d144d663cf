"""The limits that keep one job, or one stuck loop, from harming the rest."""

import asyncio
import time

import pytest
from aiohttp import test_utils

from mapreduce_operator.kube.abandoned_claim_pods import is_abandoned
from mapreduce_operator.kube.apiserver.events import EventRecorder, EventThrottle
from mapreduce_operator.kube.probes import application
from mapreduce_operator.kube.workers.start_backoff import StartBackoff
from mapreduce_operator.master.platform_messages import HEAVY_KEY, Announcement


def test_a_flood_of_one_event_is_limited_and_hides_no_other():
    limiter = EventThrottle()
    assert sum(limiter.take("WorkerLost", now / 10) for now in range(3000)) == 5 + 9
    assert limiter.take("Succeeded", 300)


def test_a_heavy_key_goes_to_neither_the_operators_log_nor_an_event(caplog):
    job = {"apiVersion": "", "kind": "", "metadata": {"namespace": "", "name": "", "uid": ""}}
    EventRecorder(None, job).record(Announcement(HEAVY_KEY, "the key 'ada'", warning=True))
    assert not caplog.records


def test_pods_that_keep_dying_are_replaced_ever_more_slowly():
    backoff, pauses, now = StartBackoff(), [], 0
    for _ in range(8):
        for _ in range(3):
            backoff.failed_to_start(created=now, now=now + 1, cause="exited")
        pauses.append(next(pause for pause in range(99) if backoff.allows(now + 1 + pause)))
        now += pauses[-1] + 2
    assert pauses == [0, 2, 4, 8, 16, 32, 60, 60]
    backoff.ran_steadily(created=now)
    assert backoff.obstacle is None


def test_the_probe_names_a_loop_that_has_stopped():
    async def probe(**last_turns):
        server = test_utils.TestServer(application(last_turns.items))
        async with test_utils.TestClient(server) as client, client.get("/healthz") as response:
            return response.status, await response.text()

    now = time.monotonic()
    assert asyncio.run(probe(lease=now)) == (200, "ok\n")
    assert asyncio.run(probe(lease=now, master=now - 600)) == (500, "stuck: master\n")


@pytest.mark.parametrize(
    ("phase", "age", "abandoned"),
    [
        ("Succeeded", 61, True),
        ("Running", 9999, False),
        ("Pending", 300, False),
        ("Pending", 601, True),
    ],
)
def test_a_copys_pod_is_abandoned_once_no_command_can_be_using_it(phase, age, abandoned):
    pod = {"metadata": {"creationTimestamp": "1970-01-01T00:00:00Z"}, "status": {"phase": phase}}
    assert is_abandoned(pod, now=age) is abandoned
