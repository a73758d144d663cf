"""Creating a job grants no more than the chart allows, and gives no way into another job."""

import base64
import json
import pickle

import msgspec
import pytest

from mapreduce.protocol import channels
from mapreduce.protocol.control import Hello
from mapreduce.protocol.intermediates import FetchRequest
from mapreduce.protocol.plan import InputFile
from mapreduce.protocol.remote import ListRequest, ReadRequest
from mapreduce_operator.kube.config import GRPC_PORT, WORKER_PORT
from tests.kube.forbidden import BORROWED_FROM_THE_CHART, CHART_POD, NEEDS_A_SETTING, NEVER_ALLOWED
from tests.support.kind.cluster import DISK
from tests.support.kind.commands import REPOSITORY, CommandError
from tests.support.kind.cues import CuedJob
from tests.support.kind.space import condition, eventually

ONE = {"count": 1}
CALLER = (REPOSITORY / "tests/support/kind/caller.py").read_text()
FORBIDDEN = NEEDS_A_SETTING | NEVER_ALLOWED


def assert_refused(space, cases):
    space.submit(*(space.manifest(name=n, steps=[{}], **c[0]) for n, c in cases.items()))
    for name, status in space.await_ends().items():
        assert condition(status, "Failed").reason == "Forbidden", name
        assert cases[name][1] in status.message
    assert not space.leftovers()


def test_what_the_chart_does_not_allow_is_refused(new_space):
    # Without Pod Security, so that it is the operator that refuses.
    assert_refused(new_space(restricted=False), FORBIDDEN)


@pytest.mark.soak
def test_what_the_charts_template_has_is_not_lent_to_jobs(new_space, operator):
    space = new_space(restricted=False)
    with operator.configured(workers={"template": {"spec": CHART_POD}}):
        assert_refused(space, BORROWED_FROM_THE_CHART)
        space.write({"in/a.txt": "line\n"})
        code = "import os\ndef mapper(*_): yield None, str(os.path.ismount('/host'))"
        assert space.start(code, workers=ONE).wait().succeeded().lines == ["True"]


def test_no_job_runs_beside_the_operator(space, operator):
    manifest = space.manifest(steps=[{}], name=space.name)
    manifest["metadata"]["namespace"] = operator.namespace
    with operator.cluster.having(manifest):
        operator.kubectl("wait", "--for=condition=Failed", f"mrj/{space.name}")
        assert "the operator's own namespace" in operator.kubectl("get", "mrj", "--output=wide")


def test_a_link_does_not_lead_out_of_a_node_root(new_space, cluster):
    space, node = new_space(restricted=False), cluster.workers[0]
    space.write({"private": "not input\n"})
    (node.disk / space.name).symlink_to("/mapreduce/claims/data/private")
    inputs = [{"path": f"node://{DISK}/{space.name}", "nodes": [node.name]}]
    result = space.start(steps=[{}], inputs=inputs, workers=ONE).wait()
    assert not result.failed(f"{DISK}/{space.name}", "leads out of").parts


class ReachableJob:
    """A running job, with what it takes to call as it or to call it."""

    def __init__(self, job):
        job.halfway_through_maps(workers=1)
        [self.pod], self.space = job.pods(), job.space
        self.uid = job.space.get("mrj", job.name)["metadata"]["uid"]
        [identity] = job.space.get("secrets", f"--selector=mapreduce.dev/job-uid={self.uid}")
        self.secret = base64.b64decode(identity["data"]["secret"]).decode()

    def call(self, address, name, method, *messages):
        encoded = [base64.b64encode(msgspec.msgpack.encode(m)).decode() for m in messages]
        target = {"address": address, "name": name, "method": method}
        return target | {"job": self.uid, "secret": self.secret, "messages": encoded}

    def call_worker(self, method, message):
        address = f"{self.pod['status']['podIP']}:{WORKER_PORT}"
        method = f"/{channels.WORKER_SERVICE}/{method}"
        return self.call(address, channels.job_tls_name(self.uid), method, message)

    def call_master(self, operator, *messages):
        leader = operator.kubectl("get", "pod", operator.leader(), "-ojsonpath={.status.podIP}")
        method = f"/{channels.MASTER_SERVICE}/Attend"
        return self.call(f"{leader}:{GRPC_PORT}", channels.MASTER_TLS_NAME, method, *messages)

    def run(self, *command):
        return self.space.kubectl("exec", self.pod["metadata"]["name"], "--", *command)

    def makes(self, **calls):
        return json.loads(self.run("python", "-c", CALLER, json.dumps(calls)))


def test_one_job_can_neither_join_nor_read_another(space, operator, clean):
    jobs = space.start_all(*(CuedJob(space, clean, name, workers=ONE) for name in ("a", "b")))
    ours, theirs = map(ReachableJob, jobs)
    space.write({"private": "not input\n"})
    hello = Hello("9-9", "nowhere", "127.0.0.1:1", 1, False)
    join = theirs.call_master(operator, hello)
    fetch = theirs.call_worker("Fetch", FetchRequest(0, 0, 0))
    planned, private = InputFile("pvc://data/in/00.txt", 500), InputFile("pvc://data/private", 10)

    denied = {
        "join": join | {"secret": ours.secret},
        "join_with_their_secret": join,
        "fetch": fetch | {"secret": ours.secret},
        "fetch_with_their_secret": fetch,
        "read": theirs.call_worker("Input", ReadRequest(planned, 0, 10)),
        "own_master_without_secret": ours.call_master(operator, hello) | {"secret": ""},
    }
    unconnected = {
        f"{name}_{certificate}": call | {"certificate": certificate}
        for name, call in (("join", join), ("fetch", fetch))
        for certificate in ("none", "plain")
    }
    pickled = base64.b64encode(pickle.dumps(hello)).decode()
    answers = ours.makes(
        **denied,
        **unconnected,
        pickled=ours.call_master(operator) | {"messages": [pickled]},
        own_input=ours.call_worker("Input", ListRequest("", "pvc://data/in")),
        list_outside=ours.call_worker("Input", ListRequest("", "pvc://data/private")),
        read_outside=ours.call_worker("Input", ReadRequest(private, 0, 10)),
    )
    assert {answers[case] for case in denied} == {"PERMISSION_DENIED"}
    assert {answers[case] for case in unconnected} == {"UNAVAILABLE"}
    assert answers["pickled"] == "INVALID_ARGUMENT"
    assert "00.txt" in answers["own_input"]
    assert "not a path of this job" in answers["list_outside"]
    assert "not in this job's plan" in answers["read_outside"]
    assert "serviceaccount" not in ours.run("cat", "/proc/mounts")

    oversized = {"type": "Report", "unreachable": ["x"] * 3000}
    ours.makes(report=ours.call_master(operator, hello, oversized))
    jobs[0].wait().failed("report that is not valid")
    assert not jobs[1].finish().failures


def test_who_may_do_what(space, cluster, operator):
    def may(user, verb, *what):
        try:
            return space.kubectl("auth", "can-i", verb, *what, f"--as={user}") == "yes\n"
        except CommandError as error:
            assert str(error).endswith("\nno\n")
            return False

    for role in ("view", "edit"):
        space.kubectl("create", "rolebinding", role, f"--clusterrole={role}", f"--user={role}")
    eventually(lambda: may("edit", "create", "mrj"), "the binding")
    assert may("view", "watch", "mrj")
    assert may("edit", "create", "smrj")
    assert may("edit", "patch", "mrj", "--subresource=scale")
    assert not may("view", "create", "mrj")
    assert not may("edit", "patch", "mrj", "--subresource=status")
    itself = f"system:serviceaccount:{operator.namespace}:{operator.name}"
    assert may(itself, "create", "pods")
    assert not may(itself, "get", "secrets")
    assert not may(itself, "create", "pods", "--subresource=exec")
