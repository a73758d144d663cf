"""A schedule with a cache."""

from datetime import timedelta

from tests.kind.test_schedules import Schedule
from tests.support.kind.space import Job, eventually
from tests.support.s3 import running_s3

CODE = """
import uuid

def mapper(_, line):
    yield line, uuid.uuid4().hex

def reducer(line, calls):
    yield line, next(calls)
"""


def test_a_window_over_s3_maps_only_what_is_new(cluster, space, tmp_path):
    """The two runs are three hours apart, so three hours stand for a day."""
    with running_s3(tmp_path, cluster.gateway) as server:
        lake = server.new_folder()
        params = [{"name": f"back{n}", "format": "%d-%H", "offset": f"-{3 * n}h"} for n in range(3)]
        env = [{"name": name, "value": value} for name, value in server.environment().items()]
        job = space.manifest(
            CODE,
            inputs=[{"path": f"{lake.path}/in/$({param['name']})"} for param in params],
            output={"path": f"{lake.path}/out/$(back0)"},
            cache={"path": f"{lake.path}/cache"},
            workers={"count": 1, "env": env},
        )
        schedule = Schedule(space, "window", job, timeParams=params)
        days = [f"{schedule.due + timedelta(hours=3 * n):%d-%H}" for n in range(-2, 3)]
        lake.write({f"in/{day}/log": f"{day}\n".encode() for day in days})

        def run(miss):
            miss()
            eventually(lambda: schedule.job_name in schedule.jobs(), "the job")
            status = Job(space, space.get("mrj", schedule.job_name)).wait().status
            assert status.phase == "Succeeded", status.message
            part = (lake / f"out/{schedule.due:%d-%H}").read()["part-00000"].decode()
            return dict(line.split("\t") for line in part.splitlines()), status.steps[0].cache

        (first, _), (second, use) = run(schedule.miss_a_run), run(schedule.miss_another)
        assert (use.maps_reused, use.maps_run) == (2, 1)
        # A mapper that had run again would have given another UUID.
        assert len(first.items() & second.items()) == 2
        assert second.keys() - first.keys() == {f"{schedule.due:%d-%H}"}
