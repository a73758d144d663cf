"""A job that cannot go on says why, and goes on when the cause has gone."""

from tests.support.kind import image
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
