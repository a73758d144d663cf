"""Kills the only operator of a kind cluster in the middle of a job. All share this clock."""

import time
from pathlib import Path

import psutil

from tests.support.kind.cluster import Cluster
from tests.support.kind.installation import Installation
from tests.support.kind.space import Space

MAPS = 100
CODE = """
    import time

    def mapper(offset, line):
        yield None, time.time()
        time.sleep(0.2)
"""


def seconds_to_first_task(cluster_folder: Path) -> float:
    """From the start of the new operator process."""
    cluster = Cluster.standing(cluster_folder)
    operator = Installation(cluster)
    with operator.configured(replicas=1):
        space = Space(cluster)
        try:
            space.write({"in": "x\n" * MAPS})
            job = space.start(CODE, inputs=[{"path": "pvc://data/in", "splitSize": 2}])
            job.until(lambda status: status.steps and status.steps[0].map.completed, "a map task")
            pod, killed = operator.kill_leader(), time.time()
            starts = map(float, job.wait().succeeded().lines)
            born = _start_time(pod)
            if born < killed:
                raise RuntimeError("the operator's process was not replaced")
            return min(start for start in starts if start > born) - born
        finally:
            space.delete()


def _start_time(pod: str) -> float:
    [process] = [
        process
        for process in psutil.process_iter(["environ"])
        if (process.info["environ"] or {}).get("POD_NAME") == pod
    ]
    # psutil counts from a boot time that is rounded to the second.
    since_boot = process.create_time() - psutil.boot_time()
    return time.time() - time.clock_gettime(time.CLOCK_BOOTTIME) + since_boot
