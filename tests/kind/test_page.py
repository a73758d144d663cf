"""The status page in a browser, with a cluster behind it."""

import contextlib

import pytest
import yaml

from tests.support.forwarder import Forwarder
from tests.support.kind.space import resource
from tests.ui.browser import Browser
from tests.ui.serving import fetch, serving

CODE = """
    import os, time

    def mapper(_, line):
        cue, count = line.split()
        while not os.path.exists(f"/mapreduce/claims/data/{cue}"):
            time.sleep(0.1)
        for number in range(int(count)):
            print(cue, number, flush=True)
        yield cue, 1
"""
RBAC = "rbac.authorization.k8s.io/v1"


@pytest.fixture
def browser(tmp_path):
    browser = Browser(tmp_path / "chromium")
    yield browser
    browser.driver.quit()


def allow(space, rights):
    """Gives the account `reader` these rights and no others."""
    rules = [
        {"apiGroups": ["", "mapreduce.dev"], "resources": [name], "verbs": verbs}
        for name, verbs in rights.items()
    ]
    subjects = [{"kind": "ServiceAccount", "name": "reader"}]
    role = {"kind": "Role", "name": "reader", "apiGroup": "rbac.authorization.k8s.io"}
    space.apply(
        resource("ServiceAccount", "reader"),
        resource("Role", "reader", RBAC, rules=rules),
        resource("RoleBinding", "reader", RBAC, subjects=subjects, roleRef=role),
    )


@contextlib.contextmanager
def page_of_reader(space, kubeconfig):
    """Gives its address, and the forwarder through which it reaches the API server."""
    config = yaml.safe_load(space.cluster.kubeconfig.read_text())
    server = config["clusters"][0]["cluster"]
    with Forwarder(int(server["server"].rpartition(":")[2])) as forwarder:
        server["server"] = f"https://127.0.0.1:{forwarder.port}"
        config["users"][0]["user"] = {"token": space.kubectl("create", "token", "reader").strip()}
        config["contexts"][0]["context"]["namespace"] = space.name
        kubeconfig.write_text(yaml.safe_dump(config))
        with serving(KUBECONFIG=str(kubeconfig)) as site:
            yield site, forwarder


def test_the_list_and_the_log_through_refusals_and_an_outage(space, browser, tmp_path):
    tasks = ["a 1100\nc 200\nnever 0", "b 300\nnever 0"]
    space.write({f"in/{n}.txt": lines.ljust(30) for n, lines in enumerate(tasks)})
    inputs = [{"path": "pvc://data/in", "splitSize": 30}]
    job = space.start(CODE, inputs=inputs, workers={"count": 2}, faults={"backupTasks": False})
    jobs = {"mapreducejobs": ["get", "list"]}
    allow(space, {})

    def shown():
        return [line.partition("] ")[2] for line in browser.texts("#lines [data-from]")]

    def cue(name, last):
        space.write({name: ""})
        browser.shows("#lines [data-from]:last-child", f"{name} {last}")

    def has_only_failed_requests():
        return all("status of 502" in error for error in browser.errors())

    with page_of_reader(space, tmp_path / "kubeconfig") as (site, forwarder):
        browser.open(site)
        browser.shows("#cluster", 'cannot list resource "mapreducejobs"')
        allow(space, jobs)
        browser.shows("#cluster .pill", "Running")
        assert has_only_failed_requests()

        log = browser.find("#cluster a").get_attribute("href") + "log"
        browser.open(log)
        browser.shows("#printed", 'cannot list resource "pods"')
        assert browser.texts("#pause") == ["Not live"]
        allow(space, jobs | {"pods": ["list"]})
        browser.shows("#printed", 'cannot get resource "pods/log"')
        allow(space, jobs | {"pods": ["list"], "pods/log": ["get"]})
        job.until(lambda status: status.steps and status.steps[0].map.running == 2, "both tasks")
        cue("a", 1099)
        cue("b", 299)
        assert browser.texts("#pause") == ["Live"] and browser.errors() == []

        with forwarder.closed():
            browser.shows("#notice", f"at https://127.0.0.1:{forwarder.port} does not answer")
            assert browser.texts("#pause") == ["Not live"] and len(shown()) == 1000
        cue("c", 199)

        newest = {"a": range(600, 1100), "b": range(300), "c": range(200)}
        assert shown() == [f"{name} {n}" for name, numbers in newest.items() for n in numbers]
        assert browser.texts("#notice, #pause") == ["", "Live"] and has_only_failed_requests()
        browser.open(f"{log}?task=map-1")
        assert shown() == [f"b {n}" for n in range(300)]
        assert fetch(f"{log}.txt?task=map-0").count("\n") == 1300
        assert browser.errors() == []
