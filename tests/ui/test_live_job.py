"""One real job, watched from start to end without a reload: a worker dies, and a task stalls."""

import pytest
from selenium.webdriver import ActionChains

from tests.faults.cued_jobs import GatedJob, worker_of
from tests.support.waiting import wait_until

pytestmark = pytest.mark.xdist_group("browser")


def test_a_job_with_a_killed_worker_and_a_backup(site, browser, jobs):
    gated = GatedJob(jobs)
    gated.hold("map-00000.0", "map-00001.0", "reduce-00000")
    running = gated.start(backupTasks=True)
    victim, _ = gated.reached("map-00000"), gated.reached("map-00001")

    browser.open(site)
    browser.find(f"[id='job-/{running.folder.path.name}'] a").click()
    browser.shows("h1", "test Running")
    browser.shows("#running", "s0-map-00000.0")
    browser.run("window.notReloaded = true")

    for process in worker_of(victim):
        process.kill()
    browser.shows("#workers", "1 lost")
    browser.shows("#failures summary", "s0-map-00000")
    browser.find("#failures summary").click()
    gated.release("reduce-00000")
    status = running.wait().succeeded().status
    browser.shows("h1", "test Succeeded")

    assert browser.run("return window.notReloaded")
    assert browser.find("#failures details").get_attribute("open")
    maps, reduces = browser.texts("#tasks tbody tr")
    assert "6 / 6" in maps and "600 pairs" in maps and "3 / 3" in reduces
    assert browser.texts("#counters tr") == ["lines306", "words600"]
    assert browser.texts("#input .large, #locality .large") == ["3.0 kB", "100%"]
    assert browser.texts("#output .large") == [f"{status.statistics.output_bytes} B"]
    for rate in ("input", "shuffle", "output"):
        assert max(browser.series(f"{rate}-rate")[None]["y"]) > 0
    assert sum(browser.series("partition-sizes")[None]["y"]) == status.statistics.shuffled_bytes
    timeline = browser.series("timeline")
    assert any("s0-map-00001.1, a backup" in label for label in timeline["backup"]["hovertext"])
    lost = [log["task"] for log in timeline["failure"]["customdata"]].index("s0-map-00000.0")

    loaded = browser.run("return performance.getEntriesByType('resource').map((e) => e.name)")
    assert f"{site}/plotly.min.js" in loaded
    assert all(address.startswith(f"{site}/") for address in loaded)
    assert browser.errors() == []

    cross = browser.find(f"#timeline .scatterlayer .trace:last-child .point:nth-child({lost + 1})")
    browser.run("arguments[0].scrollIntoView({block: 'center'})", cross)
    ActionChains(browser.driver).move_to_element(cross).perform()
    browser.shows("#timeline .hovertext", "s0-map-00000.0")
    ActionChains(browser.driver).click().perform()
    wait_until(lambda: "log?task=s0-map-00000.0" in browser.driver.current_url, "the log")
    browser.shows("#failures pre", "SIGKILL")
