"""A call is costly for what it does, and not for how long it waits for a core."""

import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from mapreduce.runner.slices.pace import Pace, _seconds_without_a_core


def costly_seconds(call):
    pace = Pace()
    pace.begin_trial()
    began = time.monotonic()
    call()
    pace.add(seconds := time.monotonic() - began, 1, 0)
    return pace.costly_seconds, seconds


def test_a_call_that_sleeps_is_costly():
    assert costly_seconds(lambda: time.sleep(0.05))[0] > 0.04


@pytest.mark.skipif(not Path("/proc/thread-self/schedstat").exists(), reason="only Linux says")
def test_waiting_for_a_core_is_not():
    def give_way():
        until = _seconds_without_a_core() + 0.05
        while _seconds_without_a_core() < until:
            os.sched_yield()

    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    try:
        with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as rival:
            try:
                costly, seconds = costly_seconds(give_way)
            finally:
                rival.kill()
    finally:
        os.sched_setaffinity(0, cores)

    assert costly < seconds - 0.04
