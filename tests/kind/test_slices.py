"""A slow task is shared among pods, and what they have finished outlives them all."""

from collections import Counter

from mapreduce_operator.api.labels import JOB_LABEL
from tests.support.kind.space import PATIENCE
from tests.support.waiting import wait_until

RECORDS, SECONDS, WORKERS, PROMISED_SECONDS = 3000, 0.1, 2, 15
CODE = f"""
import os, socket, time

CLAIM = "/mapreduce/claims/data"

def mapper(_, line):
    time.sleep(0 if os.path.exists(f"{{CLAIM}}/hurry") else {SECONDS})
    with open(f"{{CLAIM}}/calls", "a") as calls:
        calls.write(f"{{socket.gethostname()}} {{line}}\\n")
    yield line, 1
"""


def test_a_slow_job_outlives_every_worker_and_the_operator(space, operator):
    operator.await_standby()  # An earlier test may have killed it.
    space.write({"in/a": "".join(f"{n}\n" for n in range(RECORDS)), "calls": ""})
    (space.folder / "calls").chmod(0o666)
    job = space.start(CODE, steps=[{"mapper": {"function": "mapper"}}], workers={"count": WORKERS})

    def calls():
        return [line.split() for line in (space.folder / "calls").read_text().split("\n")[:-1]]

    def pods():
        return {pod for pod, _ in calls()}

    # Well over what may be repeated, so that starting afresh would show.
    promised = WORKERS * PROMISED_SECONDS / SECONDS
    wait_until(lambda: len(calls()) > 1.5 * promised, "slow work", PATIENCE)
    assert len(pods()) == WORKERS
    selector = f"--selector={JOB_LABEL}={job.name}"
    space.kubectl("delete", "pods", selector, "--grace-period=0", "--force", "--wait=false")
    operator.kill_leader()
    wait_until(lambda: len(pods()) >= 2 * WORKERS, "new workers to share the task", PATIENCE)
    space.write({"hurry": ""})

    result = job.wait().succeeded()
    assert result.lines == [f"{n}\t1" for n in range(RECORDS)]
    assert result.status.epoch > 1
    assert sum(times - 1 for times in Counter(line for _, line in calls()).values()) <= promised


def test_a_sort_that_cannot_be_sampled_maps_each_record_once(space):
    code = """
class Stateful:
    def __call__(self, _, line):
        with open("/mapreduce/claims/data/calls", "a") as calls:
            calls.write(f"{line}\\n")
        yield line, None
"""
    lines = [f"{n:04}" for n in range(RECORDS)]
    space.write({f"in/{n}": "\n".join(lines[n::3]) for n in range(3)} | {"calls": ""})
    (space.folder / "calls").chmod(0o666)
    step = {"mapper": {"function": "Stateful"}, "partitioner": {"builtin": "range"}}
    step |= {"reducer": {"builtin": "identity"}, "partitions": 4}
    inputs = [{"path": "pvc://data/in", "splitSize": "5000"}]
    job = space.start(code, inputs=inputs, steps=[step], workers={"count": WORKERS})

    result = job.wait().succeeded()
    assert result.lines == lines
    assert len(result.parts) == 4 and all(result.parts.values())
    assert sorted((space.folder / "calls").read_text().split()) == lines


def test_records_that_crash_are_skipped_in_a_pod(space):
    code = """
import ctypes, time
def mapper(_, line):
    if line in ("3", "40"):
        ctypes.string_at(0)
    time.sleep(0.05)
    yield line, 1
"""
    space.write({"in/a": "".join(f"{n}\n" for n in range(60))})
    steps, faults = [{"mapper": {"function": "mapper"}}], {"maxSkippedRecords": 2}
    result = space.start(code, steps=steps, faults=faults, workers={"count": 2}).wait().succeeded()
    assert result.lines == [f"{n}\t1" for n in range(60) if n not in (3, 40)]
