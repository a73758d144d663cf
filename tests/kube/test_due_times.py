import json
from datetime import datetime, timedelta

import pytest

from mapreduce_operator.api.manifest import SCHEDULE_KIND, read_manifest
from mapreduce_operator.api.resource import ManifestError
from mapreduce_operator.api.schedule import ScheduleSpec
from mapreduce_operator.kube.schedules import due_times
from tests.kube.crons import RIGHT, WRONG
from tests.kube.objects import JOB

at = datetime.fromisoformat


def schedule(cron="@daily", **fields):
    return ScheduleSpec.model_validate({"schedule": cron, "jobTemplate": {"spec": {}}} | fields)


@pytest.mark.parametrize(
    ("after", "now", "due"),
    [
        ("2025-01-01T00:00Z", "2025-01-01T23:59:59Z", None),
        ("2025-01-01T00:00Z", "2025-01-02T00:00Z", "2025-01-02T00:00Z"),
        ("2025-01-01T00:00Z", "2025-01-02T00:00:00.3Z", "2025-01-02T00:00Z"),
        ("2020-01-01T00:00Z", "2025-01-02T12:00Z", "2025-01-02T00:00Z"),
    ],
)
def test_only_the_last_missed_run_is_due(after, now, due):
    assert due_times.latest_due(schedule(), at(after), at(now)) == (due and at(due))


@pytest.mark.parametrize(
    ("cron", "days"),
    [
        ("0 0 */10 * MON", [1, 2, 9, 11]),
        ("0 0 4 * */5", [1, 4, 6, 8]),
        ("0 0 4,* * MON", [2, 9, 16, 23]),
        ("0 0 */1 * MON", [2, 9, 16, 23]),
        ("0 0 ? * 1/2", [2, 4, 6, 9]),
        ("0 0 * * wed/2,2-4/2", [3, 4, 5, 6]),
    ],
)
def test_days_are_chosen_as_in_a_cron_job(cron, days):
    due = at("2025-05-31T12:00Z")  # June starts on a Sunday.
    assert [(due := due_times.next_due(schedule(cron), due)).day for _ in days] == days


@pytest.mark.parametrize("day", ["2025-03-30", "2025-10-26"])
def test_a_daily_run_in_the_hour_when_clocks_change_happens_once(day):
    spec, runs = schedule("30 2 * * *", timeZone="Europe/Oslo"), []
    last = start = at(f"{day}T00:00Z")
    for minutes in range(0, 240, 5):
        now = start.replace(hour=minutes // 60, minute=minutes % 60, second=1)
        if due := due_times.latest_due(spec, last, now):
            runs.append(last := due)
    assert len(runs) == 1


@pytest.mark.parametrize(
    ("offset", "value"), [("-1d", "03-30 00:00"), ("-24h", "03-29 23:00"), ("1h30m", "03-31 01:30")]
)
def test_days_follow_the_calendar_and_hours_the_clock(offset, value):
    param = {"name": "t", "format": "%m-%d %H:%M", "offset": offset}
    spec = schedule(timeZone="Europe/Oslo", timeParams=[param])
    job = due_times.job_for(JOB, spec, at("2025-03-31T00:00+02:00"))
    assert job["spec"]["params"] == {"t": value}
    assert job["metadata"]["name"] == "job-29056200"


def test_the_starting_deadline():
    spec, due = schedule(startingDeadlineSeconds=10), at("2025-01-01T00:00Z")
    assert not due_times.is_too_late(spec, due, at("2025-01-01T00:00:10.5Z"))
    assert due_times.is_too_late(spec, due, at("2025-01-01T00:00:11Z"))


def test_history_limits_count_each_ending_apart_and_spare_unfinished_jobs():
    phases = ["Running", "Failed", "Succeeded", "Succeeded", "Failed"]
    jobs = [
        {"metadata": {"name": str(n), "creationTimestamp": str(n)}, "status": {"phase": phase}}
        for n, phase in enumerate(phases)
    ]
    spec = schedule(successfulJobsHistoryLimit=0, failedJobsHistoryLimit=1)
    assert due_times.beyond_history(spec, jobs) == [jobs[3], jobs[2], jobs[1]]


def test_a_right_schedule_has_a_next_run():
    for fields in RIGHT:
        assert due_times.next_due(schedule(**fields), at("2025-01-01T00:00Z"))


@pytest.mark.parametrize(
    ("fields", "field", "complaint"), [*WRONG, ({"schedule": "0 0 30 2 *"}, "schedule", "month")]
)
def test_a_manifest_with_a_wrong_schedule_is_refused(tmp_path, fields, field, complaint):
    manifest = JOB | {"kind": SCHEDULE_KIND, "spec": fields | {"jobTemplate": {"spec": {}}}}
    (tmp_path / "job.json").write_text(json.dumps(manifest))
    with pytest.raises(ManifestError, match=f"spec.{field}: .*{complaint}"):
        read_manifest(tmp_path / "job.json", {})


@pytest.mark.parametrize("cron", ["30 2 * * *", "15,45 1-3 * * *", "*/20 2 * * *", "@hourly"])
@pytest.mark.parametrize(
    ("zone", "change"),
    [
        ("Europe/Oslo", "2025-10-26T01:00Z"),
        ("Europe/Oslo", "2025-03-30T01:00Z"),
        ("America/New_York", "2025-11-02T06:00Z"),
    ],
)
def test_while_clocks_change_now_lies_between_the_latest_run_and_the_next(cron, zone, change):
    spec, long_ago = schedule(cron, timeZone=zone), at("2025-01-01T00:00Z")
    for minutes in range(-120, 120, 5):
        now = at(change) + timedelta(minutes=minutes)
        latest, coming = due_times.latest_due(spec, long_ago, now), due_times.next_due(spec, now)
        assert latest.timestamp() <= now.timestamp() < coming.timestamp()
        assert due_times.next_due(spec, latest).timestamp() == coming.timestamp()
