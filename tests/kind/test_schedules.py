"""ScheduledMapReduceJobs. Most are made to have missed a run, so that no test waits for a clock."""

import json
import time
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
import yaml

from tests.kube.crons import RIGHT, WRONG
from tests.support.kind.commands import CommandError
from tests.support.kind.space import eventually, resource

ZONE = "Asia/Kathmandu"
CODE = """
from mapreduce import task
def mapper(_, line): yield task.params["day"], line
"""


class Schedule:
    """Daily, at a time that was some hours ago."""

    def __init__(self, space, name, job=None, **spec):
        self.space, self.name = space, name
        self.due = self._hours_ago(6)
        job = job or space.manifest(steps=[{}], suspend=True)
        spec = {"schedule": self._cron(), "timeZone": ZONE, **spec}
        spec["jobTemplate"] = {"metadata": {"labels": {"team": "a"}}, "spec": job["spec"]}
        space.apply(resource("ScheduledMapReduceJob", name, "mapreduce.dev/v1", spec=spec))

    def miss_a_run(self):
        before = (self.due - timedelta(hours=1)).astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        self._patch({"status": {"lastScheduleTime": before}}, "--subresource=status")
        return self

    def miss_another(self):
        self.due = self._hours_ago(3)
        self._patch({"spec": {"schedule": self._cron()}})

    @property
    def job_name(self):
        return f"{self.name}-{int(self.due.timestamp()) // 60}"

    def jobs(self):
        found = self.space.get("mrj", f"--selector=mapreduce.dev/schedule={self.name},team=a")
        return [job["metadata"]["name"] for job in found]

    def await_jobs(self, *names):
        eventually(lambda: self.jobs() == list(names), f"the jobs {names}")

    def await_event(self, reason):
        selector = f"--field-selector=involvedObject.name={self.name},reason={reason}"
        return eventually(lambda: self.space.get("events", selector), reason)[0]["message"]

    def _hours_ago(self, hours):
        now = datetime.now(ZoneInfo(ZONE)).replace(second=0, microsecond=0)
        return now - timedelta(hours=hours)

    def _cron(self):
        return f"{self.due.minute} {self.due.hour} * * *"

    def _patch(self, patch, *options):
        text = json.dumps(patch)
        self.space.kubectl("patch", "smrj", self.name, "--type=merge", "--patch", text, *options)


def test_a_daily_job_reads_yesterday_and_only_its_latest_run_is_kept(space):
    paths = {"inputs": [{"path": "pvc://data/$(day)"}], "output": {"path": "pvc://data/out/$(at)"}}
    params = [{"name": "day", "format": "%F", "offset": "-1d"}, {"name": "at", "format": "%H%M"}]
    today = datetime.now(ZoneInfo(ZONE)).date()
    days = [today - timedelta(days=back) for back in range(3)]
    space.write({f"{day}/log": f"written on {day}\n" for day in days})
    job = space.manifest(CODE, workers={"count": 1}, **paths)
    schedule = Schedule(space, "daily", job, timeParams=params, successfulJobsHistoryLimit=1)

    for miss in (schedule.miss_a_run, schedule.miss_another):
        miss()
        output, day = space.folder / f"out/{schedule.due:%H%M}", schedule.due.date() - timedelta(1)
        eventually((output / "_SUCCESS").exists, "the run")
        assert (output / "part-00000").read_text() == f"{day}\twritten on {day}\n"
        schedule.await_jobs(schedule.job_name)
    space.kubectl("wait", "--for=jsonpath={.status.lastSuccessfulTime}", "smrj/daily")
    status = space.get("smrj", "daily")["status"]
    assert datetime.fromisoformat(status["lastScheduleTime"]) == schedule.due
    assert datetime.fromisoformat(status["nextScheduleTime"]) == schedule.due + timedelta(days=1)
    space.kubectl("delete", "smrj", "daily")
    schedule.await_jobs()


def test_the_policies_for_runs_that_overlap_or_are_late(space):
    late = Schedule(space, "late", startingDeadlineSeconds=60).miss_a_run()
    paused = Schedule(space, "paused", suspend=True).miss_a_run()
    wrong = Schedule(space, "wrong", schedule="0 0 30 2 *")
    allow, forbid, replace = overlapping = [
        Schedule(space, policy.lower(), concurrencyPolicy=policy).miss_a_run()
        for policy in ("Allow", "Forbid", "Replace")
    ]
    earlier = {schedule: schedule.job_name for schedule in overlapping}
    for schedule in overlapping:
        schedule.await_jobs(schedule.job_name)
        schedule.miss_another()

    allow.await_jobs(earlier[allow], allow.job_name)
    replace.await_jobs(replace.job_name)
    forbid.await_event("Waiting")
    assert forbid.jobs() == [earlier[forbid]]
    space.kubectl("delete", "mrj", earlier[forbid])
    forbid.await_jobs(forbid.job_name)
    assert "too late" in late.await_event("Missed")
    assert "spec.schedule" in wrong.await_event("InvalidSpec")
    assert late.jobs() == paused.jobs() == wrong.jobs() == []


def test_apply_refuses_a_wrong_schedule_or_zone_and_no_right_one(space):
    def dry_run(*cases):
        template = {"jobTemplate": {"spec": space.manifest(steps=[{}])["spec"]}}
        manifests = [
            resource("ScheduledMapReduceJob", f"s{n}", "mapreduce.dev/v1", spec=fields | template)
            for n, fields in enumerate(cases)
        ]
        space.kubectl("create", "--dry-run=server", "-f-", stdin=yaml.safe_dump_all(manifests))

    dry_run(*RIGHT)
    for fields, field, complaint in WRONG:
        with pytest.raises(CommandError, match=f"spec.{field}: .*{complaint}"):
            dry_run(fields)


def test_only_the_latest_failed_run_is_kept(space):
    job = space.manifest(steps=[{}], inputs=[{"path": "node:///forbidden"}])
    schedule = Schedule(space, "failing", job)
    for miss in (schedule.miss_a_run, schedule.miss_another):
        miss()
        schedule.await_jobs(schedule.job_name)
    assert space.await_ends()[schedule.job_name].phase == "Failed"


def test_a_flood_of_one_event_is_limited_and_hides_no_other(space):
    def reading(param):
        return space.manifest(steps=[{}], suspend=True, inputs=[{"path": f"pvc://data/$({param})"}])

    began = time.monotonic()
    for number in range(10):
        Schedule(space, "noisy", reading(f"typo{number}"))
        eventually(
            lambda n=number: f"typo{n}" in str(space.get("smrj")[0].get("status")), "a fault"
        )
    Schedule(space, "noisy", reading("scheduledTime")).miss_a_run().await_event("Created")
    faults = space.get("events", "--field-selector=reason=InvalidSpec")
    assert 5 <= len(faults) <= 5 + (time.monotonic() - began) // 30


@pytest.mark.soak
def test_a_run_starts_on_the_minute(space):
    [name] = eventually(Schedule(space, "often", schedule="* * * * *").jobs, "the next minute")
    created = datetime.fromisoformat(space.get("mrj", name)["metadata"]["creationTimestamp"])
    assert 0 <= created.timestamp() - 60 * int(name.removeprefix("often-")) <= 5
