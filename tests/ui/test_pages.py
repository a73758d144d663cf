import re
from urllib.error import HTTPError
from urllib.parse import quote
from urllib.request import ProxyHandler, build_opener

import pytest
from msgspec.structs import replace

from mapreduce_operator.api.history import History
from mapreduce_operator.local.run_folder import RunFolder, runs_folder
from tests.ui.large_job import LargeJob
from tests.ui.serving import fetch, latest_run, serving

pytestmark = pytest.mark.xdist_group("browser")

MARKUP = "</pre></script>'\"><img src=x onerror=alert(1)><b>{{ 7*7 }}&amp;"


def stored(job, key):
    folder = RunFolder(runs_folder() / key)
    folder.path.mkdir(parents=True, exist_ok=True)
    folder.save(job)
    return folder


def test_users_text_stays_text(site, browser, jobs):
    code = """
        from mapreduce import task

        def mapper(_, line):
            task.count(line)
            yield line, 1

        def reducer(line, _):
            print(line)
            raise ValueError(line)
    """
    jobs.write({"in/a.txt": MARKUP})
    jobs.run(code, name="markup", params={"note": MARKUP}).failed()
    folder = next(each for each in RunFolder.all() if each.path.name.startswith("markup-"))
    # Only a forged status could have such a name or such a worker.
    job, history = folder.load(), History.unpack(folder.load().status.history)
    history.spans = [replace(span, worker=MARKUP) for span in history.spans]
    job.status.history, job.metadata.__dict__["name"] = history.pack(), MARKUP
    folder.save(job)
    (folder.logs / "1-0.log").write_text(f"[s0-reduce-00000.0] {MARKUP}\n")
    page = f"{site}/local/{folder.path.name}"

    places = {
        site: ["#runs a", "#runs .one-line"],
        f"{page}/attempts": ["h1", ".attempts a"],
        f"{page}/log": ["#lines", "#failures pre"],
        f"{page}/": ["h1", "#message", "#counters th", "#definition code", "#timeline .ytick"],
    }
    for address, selectors in places.items():
        browser.open(address)
        if browser.texts("#timeline"):
            browser.series("timeline")
        for selector in selectors:
            browser.shows(selector, MARKUP)
        assert browser.texts("main img, main script, main b b") == []
        assert browser.errors() == []
    folder.remove()


def test_another_site_may_not_embed_the_page(site):
    with build_opener(ProxyHandler({})).open(site) as answer:
        assert answer.headers["Cross-Origin-Resource-Policy"] == "same-origin"
        assert "frame-ancestors 'none'" in answer.headers["Content-Security-Policy"]


@pytest.mark.parametrize("path", ["/", "/static/page.css", "/plotly.min.js"])
@pytest.mark.parametrize("host", ["rebound.example", "localhost.example", "127.0.0.1.example:80"])
def test_a_foreign_host_is_refused(site, host, path):
    with pytest.raises(HTTPError, match="400") as refusal:
        fetch(site + path, Host=host)

    assert refusal.value.read() == b"This page answers only to 127.0.0.1 and localhost.\n"
    assert fetch(site + path, Host="localhost:8765")


@pytest.mark.parametrize(
    ("path", "code", "message"),
    [
        (f"/local/{quote('<img>')}/", 404, "There is no job &lt;img&gt; on this machine."),
        ("/local/%2E%2E/log", 404, "There is no job .. on this machine."),
        ("/cluster/", 404, "This page was started without a cluster."),
    ],
)
def test_what_is_not_there_is_named(site, path, code, message):
    with pytest.raises(HTTPError) as refusal:
        fetch(site + path)

    assert refusal.value.code == code and message in refusal.value.read().decode()


def test_the_page_says_when_it_is_out_of_date(browser):
    with serving("--local") as address:
        browser.open(address)
        browser.shows("#pause", "Live")

    browser.shows("#notice", "Out of date: mapreduce ui does not answer.")
    assert browser.texts("#pause") == ["Not live"]
    browser.open("about:blank")
    assert all("net::ERR_" in error for error in browser.errors())


@pytest.mark.parametrize("width", [1024, 360])
def test_the_list_shows_phase_and_duration_on_a_small_screen(site, browser, pagerank, width):
    row = f"[id='job-/{pagerank.split('/')[-2]}']"
    with browser.screen(width, 2000):
        browser.open(site)
        phase, duration = browser.find(f"{row} .pill"), browser.find(f"{row} .n:not(.extra)")

        assert phase.text == "Succeeded" and browser.is_in_view(phase)
        assert duration.text == browser.rows(row)[0]["Duration"] and browser.is_in_view(duration)
        assert browser.run("return document.documentElement.scrollWidth") <= width


def test_a_long_exception_is_short_until_opened_and_has_no_colour_codes(site, browser, jobs):
    code = r"""
        RED = "\x1b[31mred\x1b[0m"

        def mapper(_, line):
            print("\x1b[1;32mgreen\x1b[0m and \x1b]8;;file:///a\x1b\\a link\x1b]8;;\x1b\\")
            raise ValueError(RED + "".join(f"\nline {n}" for n in range(100)))
    """
    jobs.write({"in/a.txt": "a"})
    jobs.run(code, name="long", faults={"maxAttempts": 1}).failed()
    page = latest_run(site, "long")

    browser.open(page)
    message = browser.find("#message")
    assert "ValueError: red\nline 0" in message.text and message.size["height"] < 200
    browser.find("#message summary").click()
    assert "line 99" in message.text and "in mapper" in message.text
    assert not re.search(r"\x1b|\[\d+m", browser.texts("main")[0])
    browser.open(f"{page}log")
    assert browser.texts("#lines [data-from]") == ["[s0-map-00000.0] green and a link"]
    assert fetch(f"{page}log.txt") == "[s0-map-00000.0] green and a link\n"


@pytest.mark.soak
def test_200_000_tasks_make_a_page_of_bounded_size(site, browser):
    large = LargeJob(maps=200_000, partitions=5000, workers=2000)
    large.run_until(lambda status: status.steps[0].map.completed > 3000)
    large.kill(60)
    job = large.run_until(lambda status: status.steps[0].map.completed > 8000)
    folder = stored(job, "running-large")

    with folder.locked():
        assert len(fetch(f"{site}/local/running-large/")) < 600_000
        browser.open(f"{site}/local/running-large/")
        browser.shows("#tasks", f"{job.status.steps[0].map.completed:,} / 200,000")
        browser.shows("#time", "Remaining: about")
        browser.shows("#workers", "60 lost")
        browser.shows("#locality", "90%")
        assert len(browser.series("timeline")["failure"]["x"]) >= 60
        assert browser.run("return document.querySelectorAll('*').length") < 10_000
        assert browser.errors() == []
    folder.remove()


@pytest.mark.soak
def test_200_000_tasks_to_their_end(site, browser):
    large = LargeJob(maps=200_000, partitions=5000, workers=2000)
    folder = stored(large.run_until(lambda status: status.ended), "ended-large")

    assert len(fetch(f"{site}/local/ended-large/")) < 600_000
    browser.open(f"{site}/local/ended-large/")
    browser.shows("#tasks", "200,000 / 200,000")
    browser.shows("#warnings", "the largest of partitions 0 to 9 has 6.0 GB")
    assert len(browser.series("partition-sizes")[None]["y"]) == 500
    folder.remove()
