"""What the page says while a job runs. Tasks wait for cues, which are files."""

import signal

import pytest
from selenium.webdriver import Keys

from mapreduce_operator.client.units import duration
from tests.support.jobs import Running
from tests.support.waiting import wait_until

pytestmark = pytest.mark.xdist_group("browser")

# A line such as "first 0 10" waits for the cue "first", and then prints 10 numbered lines.
CODE = """
    import os, time
    from mapreduce import task

    def mapper(_, line):
        cue, start, end = line.split()
        while not os.path.exists(f"{task.params['cues']}/{cue}"):
            time.sleep(0.05)
        for number in range(int(start), int(end)):
            print(cue, number, flush=True)
        yield cue, 1
"""


def cued(jobs, *tasks):
    """A job's fields, given each map task's lines. The cue "now" has been given."""
    jobs.write({f"in/{n:02}.txt": lines.ljust(60) for n, lines in enumerate(tasks)} | {"now": ""})
    return {
        "code": CODE,
        "params": {"cues": str(jobs.folder)},
        "inputs": [{"path": "in", "splitSize": 60}],
        "faults": {"backupTasks": False},
    }


def page_of(site, running):
    wait_until(lambda: running.status.phase == "Running", "the run")
    return f"{site}/local/{running.folder.path.name}/"


def test_the_log_has_the_newest_lines_of_all_workers_live(site, browser, jobs):
    running = jobs.start(**cued(jobs, "a 0 1200\nc 1200 1500", "b 0 1200\nd 1200 1500"))

    def cue(name, last):
        jobs.write({name: ""})
        wait_until(lambda: f"] {name} {last}\n" in running.log, f"the lines of {name}")

    def shown():
        return [line.partition("] ")[2] for line in browser.texts("#lines [data-from]")]

    wait_until(lambda: any(step.map.running == 2 for step in running.status.steps), "both tasks")
    cue("b", 1199)
    cue("a", 1199)
    browser.open(f"{page_of(site, running)}log")
    assert shown() == [f"a {n}" for n in range(200, 1200)]
    cue("d", 1499)
    cue("c", 1499)

    browser.shows("#lines [data-from]:last-child", "c 1499")
    later = [f"{name} {n}" for name in "dc" for n in range(1200, 1500)]
    assert shown() == [f"a {n}" for n in range(800, 1200)] + later
    with browser.screen(1280, 800):
        assert browser.is_in_view(browser.find("#lines [data-from]:last-child"))
    assert browser.texts("#printed small, #pause") == ["Live", "The newest 1,000 lines."]


def test_a_number_as_a_task_gives_the_form_with_a_hint(browser, pagerank):
    browser.open(f"{pagerank}log")
    browser.find("[name=task]").send_keys("3", Keys.ENTER)

    browser.shows("#hint", "'3' is not a task")
    assert browser.find("[name=task]").get_attribute("value") == "3"
    assert browser.texts("#hint a") == ["map-3", "reduce-3"]
    assert not browser.find("#pause").is_displayed()
    browser.find("#hint a").click()
    browser.shows("#printed", "Nothing was printed there.")


def test_a_run_after_ctrl_c_has_only_its_own_attempts_running_and_all_the_time(site, browser, jobs):
    job = cued(jobs, "now 0 0", "now 0 0", "later 0 0", "later 0 0")

    def halfway(running, epoch):
        def reached():
            status = running.status
            maps = [(step.map.completed, step.map.running) for step in status.steps]
            return status.epoch == epoch and maps == [(2, 2)]

        wait_until(reached, "two tasks done and two held")

    first = jobs.start(**job)
    halfway(first, epoch=1)
    first.process.send_signal(signal.SIGINT)
    first.process.wait()
    browser.open(page_of(site, first))
    browser.shows("h1", "Interrupted")
    assert browser.texts("#running") == []

    second = jobs.start(**job)
    halfway(second, epoch=2)
    browser.open(page_of(site, second))
    assert len(browser.rows("#running tbody tr")) == 2
    assert len({row["Worker"] for row in browser.rows("#running tbody tr")}) == 2
    jobs.write({"later": ""})
    status = second.wait().succeeded().status
    browser.shows("h1", "Succeeded")

    whole = status.earlier_seconds + (status.completion_time - status.start_time).total_seconds()
    assert status.earlier_seconds > 0
    assert browser.texts("#time .large") == [duration(int(whole))]


def test_a_task_far_slower_than_the_rest_is_named(site, browser, jobs):
    running = jobs.start(**cued(jobs, "later 0 0", *["now 0 0"] * 29))
    wait_until(lambda: running.status.maps == "29/30", "all tasks but one")
    browser.open(page_of(site, running))

    browser.shows("#warnings", "One task is far slower than the rest")
    assert browser.texts("#time .quiet") == ["Remaining: not known"]
    assert browser.find("#warnings a").get_attribute("href").endswith("log?task=s0-map-00000")


def test_a_sequential_run_has_a_running_row_and_a_log(site, browser, jobs, write_job):
    manifest = write_job(**cued(jobs, "now 0 2\nlater 0 1"), name="one-by-one")
    running = Running(manifest, ["--sequential"], jobs.folder / "out")
    try:
        page = page_of(site, running)
        browser.open(site)
        browser.shows(f"[id='job-/{running.folder.path.name}'] .pill", "Running")
        browser.open(f"{page}log")
        browser.shows("#lines", "[s0-map-00000.0] now 1")
    finally:
        jobs.write({"later": ""})
        running.wait()
    browser.shows("#lines", "[s0-map-00000.0] later 0")
