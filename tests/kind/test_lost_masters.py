"""Whatever happens to the operator or the API server, no finished task runs again."""

import time
from contextlib import contextmanager

import pytest

from tests.support.kind.cues import MAPS, REDUCES, CuedJob
from tests.support.kind.installation import Installation
from tests.support.kind.space import PATIENCE, eventually, resource
from tests.support.waiting import wait_until

TAKEOVER_SECONDS = 20
MANIFEST, ASIDE = "/etc/kubernetes/manifests/kube-apiserver.yaml", "/etc/kubernetes/aside.yaml"
HOLD_PLAN_AND_COMMIT = """
    def hold(gate):
        claim = pathlib.Path("/mapreduce/claims/data")
        (claim / f"at-{gate}").touch()
        while not (claim / f"past-{gate}").exists():
            time.sleep(0.1)

    def before(event, arguments):
        if event == "os.rename" and str(arguments[1]).endswith("out-test/part-00001"):
            hold("commit")

    __import__("sys").addaudithook(before)
    hold("plan")
"""


def assert_undisturbed(job):
    status = job.finish()
    assert not job.repeated()
    assert not status.failures
    assert len({run.pod for run in job.runs("map") + job.runs("reduce")}) == 2
    return status


def seconds_to_next_map(job, since):
    """Workers end the maps that they are held in by themselves. Another takes a master."""
    started = len(job.runs("map"))
    job.allow(maps=started, reduces=0)
    job.await_runs("map", started + 1)
    return time.monotonic() - since


def test_the_operator_is_killed_in_each_phase(space, operator, clean):
    operator.await_standby()
    job = CuedJob(space, clean).start()
    job.halfway_through_maps()
    operator.kill_leader()
    assert seconds_to_next_map(job, since=time.monotonic()) <= TAKEOVER_SECONDS
    job.halfway_through_reduces()
    operator.kill_leader()
    assert assert_undisturbed(job).epoch == 3


@pytest.mark.soak
def test_the_operator_is_killed_while_planning_and_while_committing(space, operator, clean):
    operator.restart()  # Pods that were killed before would be restarted only after a pause.
    job = CuedJob(space, clean, code=HOLD_PLAN_AND_COMMIT, workers={"count": 1}).allow().start()

    def kill_at(gate, epoch):
        wait_until((space.folder / f"at-{gate}").exists, f"the {gate}", PATIENCE)
        operator.kill_leader()
        job.until(lambda status: status.epoch == epoch, "a new master")
        held = sorted(path.name for path in job.output.glob("[!_]*"))
        assert not (job.output / "_SUCCESS").exists()
        space.write({f"past-{gate}": ""})
        return held

    assert kill_at("plan", epoch=2) == []
    assert kill_at("commit", epoch=3) == ["part-00000"]
    assert not job.finish().failures
    assert not job.repeated()


@pytest.mark.soak
def test_the_kubelet_restarts_an_operator_whose_loop_is_stuck(space, operator, clean):
    operator.restart()
    job = CuedJob(space, clean).start()
    job.halfway_through_maps()
    pods = [pod["metadata"]["name"] for pod in operator.pods()]
    try:
        # The standby too, so that only the probe can save the job.
        for pod in pods:
            operator.cluster.control_plane.signal("STOP", operator.process_of(pod))
        job.allow()
        assert assert_undisturbed(job).epoch == 2
        events = f"--field-selector=reason=Killing,involvedObject.name={operator.leader()}"
        assert "failed liveness probe" in operator.kubectl("get", "events", events)
        assert operator.leader() in pods
    finally:
        operator.restart()


def test_a_frozen_leader_is_replaced_and_does_no_harm_when_it_wakes(space, operator, clean):
    operator.restart()
    job = CuedJob(space, clean).start()
    job.halfway_through_maps()
    old = operator.leader()
    [process] = operator.process_of(old)
    with operator.cluster.control_plane.frozen([process]):
        assert seconds_to_next_map(job, since=time.monotonic()) <= TAKEOVER_SECONDS
        new = operator.leader()
        assert new != old
    job.halfway_through_reduces()
    eventually(lambda: operator.process_of(old) != [process], "the old leader to stand down")
    status = assert_undisturbed(job)
    assert (status.epoch, operator.leader()) == (2, new)
    assert new in status.master


def frozen(node):
    return node.frozen(node.processes("--etcd-servers="))


@contextmanager
def stopped(node):
    processes = node.processes("--etcd-servers=")
    node.run("mv", MANIFEST, ASIDE)
    try:
        node.signal("KILL", processes)
        yield
    finally:
        node.run("mv", ASIDE, MANIFEST)


@pytest.mark.parametrize(
    ("away", "seconds"), [(frozen, 12), pytest.param(stopped, 60, marks=pytest.mark.soak)]
)
def test_tasks_go_on_while_the_api_server_is_away(space, cluster, clean, away, seconds):
    job = CuedJob(space, clean).start()
    job.halfway_through_maps()
    with away(cluster.control_plane):
        back_at = time.monotonic() + seconds
        job.allow().await_runs("reduce", REDUCES)
        time.sleep(max(0, back_at - time.monotonic()))
        # The decision to commit has to be stored first.
        assert not (job.output / "_SUCCESS").exists()
    eventually(cluster.answers, "the API server")
    assert_undisturbed(job)
    # Only a watch that has come back can tell the operator of this one.
    later = space.start(name="later", steps=[{}], suspend=True)
    later.until(lambda status: status.phase == "Suspended", "a master")


@pytest.mark.soak
def test_status_writes_are_refused_for_a_while(space, cluster, operator, clean):
    job = CuedJob(space, clean).start()
    job.halfway_through_maps()
    group = "admissionregistration.k8s.io/v1"
    statuses = {"apiGroups": ["mapreduce.dev"], "resources": ["mapreducejobs/status"]}
    rule = statuses | {"apiVersions": ["*"], "operations": ["UPDATE"]}
    policy = {
        "matchConstraints": {"resourceRules": [rule]},
        "validations": [{"expression": f"request.namespace != '{space.name}'"}],
    }
    binding = {"policyName": space.name, "validationActions": ["Deny"]}

    def refusals():
        return operator.metric("mapreduce_api_calls_total", method="PATCH", code="422")

    before = refusals()
    with cluster.having(
        resource("ValidatingAdmissionPolicy", space.name, group, spec=policy),
        resource("ValidatingAdmissionPolicyBinding", space.name, group, spec=binding),
    ):
        eventually(lambda: refusals() > before, "a refusal")
        job.allow().await_runs("reduce", REDUCES)
        assert job.status.maps == f"{MAPS // 2}/{MAPS}"
        assert not (job.output / "_SUCCESS").exists()
    assert_undisturbed(job)


@pytest.mark.soak
def test_two_installations_serve_one_namespace(space, cluster, clean):
    job = CuedJob(space, clean).start()
    job.halfway_through_maps()
    rival = Installation(cluster, f"{space.name}-operator")
    try:
        rival.install(replicas=1, namespaces=[space.name], crds={"install": False})
        job.until(lambda status: rival.leader() in status.master, "the second to take over")
        assert job.finish().epoch == 2
    finally:
        rival.uninstall()
