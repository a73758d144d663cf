import pytest

from tests.cache.daily import Daily
from tests.ui.serving import latest_run

pytestmark = pytest.mark.xdist_group("browser")


def test_the_page_says_what_was_reused_and_why_not_the_rest(site, browser, jobs):
    daily = Daily(jobs)
    daily.add(1)
    daily.run()
    daily.add(2)
    daily.run(name="cached")
    browser.open(latest_run(site, "cached"))
    assert browser.rows("#steps .step")[0]["Reused"].startswith("1 of ")
    browser.shows("#steps .cache", "reused 1 of 2 map tasks, saving")
    browser.shows("#steps .cache", "not the rest, because the input `in` changed")
