"""A job that cannot go on says why, and goes on when the cause has gone."""

from tests.kube.objects import worker
from tests.support.kind import image
from tests.support.kind.cluster import DISK
from tests.support.kind.cues import CuedJob, on_two_disks_each
from tests.support.kind.space import condition, resource

NOTICED_WITHIN = 15


def test_each_cause_is_shown_and_then_outlived(new_space, cluster, clean):
    space, rationed, guarded = new_space(), new_space(), new_space()
    node, label = cluster.workers[0], f"mapreduce.dev/{space.name}"
    # Nothing listens there, on the node's own loopback.
    absent_image = f"127.0.0.1:1/{space.name}:1"
    token = {"name": "TOKEN", "valueFrom": {"secretKeyRef": {"name": "token", "key": "token"}}}
    volume = {"name": "table", "configMap": {"name": "table"}}
    mount = {"name": "worker", "volumeMounts": [{"name": "table", "mountPath": "/table"}]}
    rationed.apply(resource("ResourceQuota", "none", spec={"hard": {"pods": 0}}))

    def job(name, where=space, workers=None, **spec):
        return CuedJob(where, clean, name, workers={"count": 1} | (workers or {}), **spec).allow()

    def pod(**spec):
        return {"template": {"spec": spec}}

    on_disks = on_two_disks_each(guarded)
    causes = {
        "Unschedulable": (job("selector", workers=pod(nodeSelector={label: "yes"})), "selector"),
        "ImagePullFailed": (job("image", workers={"image": absent_image}), absent_image),
        "MissingClaim": (job("claim", files={"table": "pvc://tables/table"}), "claim tables"),
        "FailedMount": (job("mount", workers=pod(volumes=[volume], containers=[mount])), '"table"'),
        "CreateContainerConfigError": (job("secret", workers={"env": [token]}), '"token"'),
        "QuotaExceeded": (job("quota", rationed), "exceeded quota: none"),
        "PodRefused": (job("admission", guarded, {"count": 2}, source=on_disks), "PodSecurity"),
    }
    # The quota refuses pods in other words until its controller has counted.
    rationed.kubectl("wait", "--for=jsonpath={.status.used.pods}=0", "quota/none")
    for stuck, _ in causes.values():
        stuck.start()

    for reason, (stuck, phrase) in causes.items():
        shown = stuck.stuck(reason)
        assert phrase in shown.message
        assert phrase in stuck.status.message
        assert phrase in stuck.event(reason)["message"]
        assert stuck.seconds_until(reason) <= NOTICED_WITHIN, reason

    try:
        cluster.kubectl("label", "node", node.name, f"{label}=yes")
        image.name_also(cluster, absent_image)
        space.apply(
            resource("ConfigMap", "table"), resource("Secret", "token", stringData={"token": "t"})
        )
        (cluster.shared / f"{space.name}-tables").mkdir()
        (cluster.shared / f"{space.name}-tables" / "table").touch()
        space.add_claim("tables")
        rationed.kubectl("delete", "quota", "none")
        cluster.kubectl("label", "namespace", guarded.name, "pod-security.kubernetes.io/enforce-")
        for stuck, _ in causes.values():
            assert not condition(stuck.finish(), "Stuck")
    finally:
        cluster.kubectl("label", "node", node.name, f"{label}-")


def test_a_plan_that_is_refused_and_a_worker_that_cannot_connect_are_shown(new_space, clean):
    space, rationed = new_space(), new_space()
    rationed.apply(resource("ResourceQuota", "none", spec={"hard": {"configmaps": 0}}))
    rationed.kubectl("wait", "--for=jsonpath={.status.used.configmaps}", "quota/none")
    unplanned = CuedJob(rationed, clean, workers={"count": 1}).allow().start()
    wait = "until [ -e /mapreduce/claims/data/go ]; do sleep 0.2; done"
    late = worker(command=["sh", "-c", f"{wait}; exec python -m mapreduce.worker"])["workers"]
    silent = CuedJob(space, clean, workers={"count": 1} | late).allow().start()

    assert "exceeded quota" in unplanned.stuck("PlanNotStored").message
    assert not unplanned.runs("map")
    rationed.kubectl("delete", "quota", "none")
    assert "has not reached the master" in silent.stuck("WorkerCannotConnect").message
    space.write({"go": ""})
    for job in (unplanned, silent):
        assert not condition(job.finish(), "Stuck")


def test_jobs_wait_for_the_cordoned_node_that_holds_their_data(new_space, cluster):
    space, node = new_space(restricted=False), cluster.workers[0]
    (node.disk / space.name).write_text("tide\n")
    space.write({"in/a.txt": "tide\n"})
    disk, usual = space.add_claim("disk", node), {"steps": [{}], "workers": {"count": 1}}
    inputs = [{"path": f"node://{DISK}/{space.name}", "nodes": [node.name]}]
    cluster.kubectl("cordon", node.name)
    try:
        reader = space.start(name="reader", inputs=inputs, **usual)
        writer = space.start(name="writer", output={"path": "pvc://disk/out"}, **usual)
        assert node.name in reader.stuck("InputUnavailable").message
        assert f"the claim disk is only on {node.name}" in writer.stuck("NodeUnavailable").message
    finally:
        cluster.kubectl("uncordon", node.name)
    writer.output = disk / "out"
    for job in (reader, writer):
        assert job.wait().succeeded().lines == ["0\ttide"]
