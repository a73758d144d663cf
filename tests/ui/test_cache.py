import pytest

from mapreduce_operator.local.run_folder import RunFolder
from tests.cache.daily import Daily

pytestmark = pytest.mark.xdist_group("browser")


def test_the_page_says_what_was_reused_and_why_not_the_rest(site, browser, jobs):
    daily = Daily(jobs)
    daily.add(1)
    daily.run()
    daily.add(2)
    daily.run(name="cached")
    folder = next(each for each in RunFolder.all() if each.path.name.startswith("cached-"))
    browser.open(f"{site}/local/{folder.path.name}/")
    browser.shows("#steps .cache", "reused 1 of 2 map tasks, saving")
    browser.shows("#steps .cache", "not the rest, because the input `in` changed")
