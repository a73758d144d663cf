"""The job's code: a sort that sleeps over each record, so that cores are not the limit."""

import json
import os
import signal
import time

from mapreduce import task

IS_VICTIM = json.loads(os.environ["MAPREDUCE_WORKER"])["worker"] == "1-0"
SLOWDOWN = float(task.params["slowdown"]) if IS_VICTIM else 1.0
PAUSE = float(task.params["pause"]) * SLOWDOWN
FATAL_MAP = int(task.params["fatal-map"])


def mapper(key, value):
    # Planning calls the mapper too, for the range partitioner's sample.
    if "-map-" in task.id:
        if IS_VICTIM and int(task.id.rpartition("-")[2]) >= FATAL_MAP:
            os.killpg(os.getpgid(os.getppid()), signal.SIGKILL)
            os._exit(1)
        time.sleep(PAUSE)
    yield key, value


def reducer(key, values):
    for value in values:
        time.sleep(PAUSE)
        yield key, value
