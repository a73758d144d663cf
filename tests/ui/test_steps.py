"""What the page says of each step and round of a job that has ended."""

import re

import pytest
import yaml
from selenium.webdriver import ActionChains

import mapreduce_operator as mr
from tests.support.jobs import Jobs
from tests.support.waiting import wait_until
from tests.ui.serving import fetch, latest_run

pytestmark = pytest.mark.xdist_group("browser")

DURATION = re.compile(r"[0-9.]+m?s")
TROUBLED = """
    import time
    from mapreduce import task

    def by_user(_, line):
        user, number = line.split()
        yield user, f"{int(number):>40}"

    def count(user, visits):
        time.sleep(0.1 if user == "<b>bot" else 0)
        yield user, sum(1 for _ in visits)

    class again:
        def __init__(self):
            if task.id == "s2-map-00000" and task.attempt == 0:
                raise ConnectionError("not this time")

        def __call__(self, user, visits):
            task.count("users")
            yield user, visits
"""


@pytest.fixture(scope="module")
def troubled(site, tmp_path_factory):
    """One key has 90% of the records, one record is bad, and round 1 of 15 fails once."""
    jobs = Jobs(tmp_path_factory.mktemp("troubled"))
    visits = [f"{'<b>bot' if n % 10 else f'user{n % 70}'} {n}\n" for n in range(20_000)]
    jobs.write({"in/a.txt": "".join([*visits, "ada <i>many\n"])})
    steps = [
        {"name": "visits", "mapper": {"function": "by_user"}, "reducer": {"function": "count"}},
        {"name": "again", "mapper": {"function": "again"}, "repeat": {"max": 15}},
    ]
    steps[0]["partitions"] = 4
    job = jobs.manifest(TROUBLED, name="troubled", steps=steps, faults={"maxSkippedRecords": 1})
    jobs.write({"job.yaml": yaml.safe_dump(job)})
    mr.run(jobs.folder / "job.yaml", sequential=True, profile=True)
    return latest_run(site, "troubled")


def test_totals_are_what_the_job_read_and_wrote(browser, pagerank):
    browser.open(pagerank)

    assert browser.texts("#input .quiet, #output .quiet") == ["15 records", "7 records"]


def test_each_step_and_round_has_a_row_a_time_and_its_name_on_the_timeline(browser, pagerank):
    browser.open(pagerank)

    rows, rounds = browser.rows("#steps tbody tr"), [f"round {n}" for n in range(10)]
    assert [row["Step"] for row in rows] == ["graph", "rank", *rounds, "report"]
    assert all(DURATION.fullmatch(row["Time"]) for row in rows)
    counts = [(row["In"], row["Out"]) for row in rows]
    assert counts == [("15", "7"), ("70", "70"), *[("7", "7")] * 11]
    assert "moved" in rows[2]["Counters"] and "moved" not in rows[-2]["Counters"]
    assert browser.texts("#time-spent summary b") == ["graph", "rank", "report"]
    assert sum(int(text[:-1]) for text in browser.texts("[open] .shares td:last-child")) > 95
    timeline = browser.series("timeline")
    assert timeline["Step"]["text"] == ["graph", "rank", "report"]
    assert timeline["Round"]["hovertext"] == [f"rank, {name}" for name in rounds]
    assert "rank" in browser.texts("#timeline .bartext")
    assert any("s10-map-00000.0 (rank, round 9)" in each for each in timeline["map"]["hovertext"])
    browser.open(f"{pagerank}attempts")
    steps = {row["Attempt"]: row["Step"] for row in browser.rows(".attempts tbody tr")}
    assert steps["s10-map-00000.0"] == "rank, round 9"


def test_a_double_click_on_a_bar_zooms_out(browser, pagerank):
    browser.open(pagerank)
    browser.series("timeline")
    plot = browser.find("#timeline [data-drawn]")

    def seconds_shown():
        start, end = browser.run("return arguments[0].layout.xaxis.range", plot)
        return end - start

    whole, bar = seconds_shown(), "#timeline .xy .barlayer .point:nth-child(6)"
    drag = ActionChains(browser.driver, duration=0).move_to_element(browser.find(bar))
    drag.move_by_offset(-100, 0).click_and_hold().move_by_offset(200, 0).release().perform()
    wait_until(lambda: seconds_shown() < whole / 2, "the zoom")
    ActionChains(browser.driver, duration=0).move_to_element(browser.find(bar)).perform()
    browser.shows("#timeline .hovertext", "s5-map-00000.0")
    # Plotly would count the drag as the first of the two clicks.
    outlast_a_click = "setTimeout(arguments[0], 600)"
    browser.driver.execute_async_script(outlast_a_click)
    ActionChains(browser.driver).double_click().perform()

    wait_until(lambda: seconds_shown() == pytest.approx(whole, rel=0.05), "the whole job")
    browser.driver.execute_async_script(outlast_a_click)
    assert browser.driver.current_url == pagerank


def test_an_earlier_round_keeps_its_failure(browser, troubled):
    browser.open(troubled)

    failed = {row["Step"]: row["Failed"] for row in browser.rows("#steps tr") if "Failed" in row}
    assert failed == {"Step": "Failed", "again": "1", "round 1": "1"}
    assert browser.texts("#failures .pill") == ["again, round 1"]
    early = browser.find("[data-key='round 1']")
    assert not early.is_displayed() and browser.find("[data-key='round 14']").is_displayed()
    browser.find("#steps .fold summary").click()
    assert early.is_displayed()


def test_a_hot_key_is_named_with_its_step_and_hot_lines_are_shown(browser, troubled):
    browser.open(troubled)

    assert "in visits, the key '<b>bot' has 90% of the records" in browser.texts("#warnings")[0]
    assert any('time.sleep(0.1 if user == "<b>bot"' in each for each in browser.texts(".hot-lines"))
    assert browser.texts(".heavy-keys tr")[0].startswith("'<b>bot'18,000 records, ")
    assert browser.texts(".heavy-keys tr")[0].endswith("kB (90%)")


def test_a_skipped_record_has_a_link_to_its_place_and_error(browser, troubled):
    browser.open(troubled)
    link, record = browser.find("#input a"), browser.find("#skipped .item")
    assert link.text == "1 skipped" and not browser.is_in_view(record)

    link.click()

    assert browser.is_in_view(record)
    assert "a.txt" in record.text and "in visits" in record.text
    assert "ValueError: invalid literal for int() with base 10: '<i>many'" in record.text


def test_a_pipeline_shows_which_filter_dropped_the_rows(site, browser, tmp_path):
    def is_even(number):
        return number % 2 == 0

    def is_small(number):
        return number < 10

    numbers = mr.from_items(range(100)).filter(is_even).filter(is_small)
    with mr.here(name="filters", sequential=True):
        numbers.write(tmp_path / "out")
    browser.open(latest_run(site, "filters"))

    rows = [(row["Step"], row.get("In"), row.get("Out")) for row in browser.rows(".operation")]
    assert ("filter(is_even)", "100", "50") in rows and ("filter(is_small)", "50", "5") in rows


@pytest.mark.soak
def test_1000_rounds_make_a_page_of_bounded_size(site, browser, jobs):
    jobs.write({"in/a.txt": "a\n"})
    code = "def mapper(key, value):\n    yield key, value"
    jobs.run(code, name="rounds", steps=[{"name": "again", "repeat": {"max": 1000}}]).succeeded()
    page = latest_run(site, "rounds")

    assert len(fetch(page)) < 600_000
    browser.open(page)
    rows = browser.rows("#steps .round")
    assert sum(int(row["In"].replace(",", "")) for row in rows) == 1000
    assert browser.find("#steps").size["height"] < 500
    assert browser.series("timeline")["Step"]["text"] == ["again"]
    assert browser.run("return document.querySelectorAll('*').length") < 10_000
