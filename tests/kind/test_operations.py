"""What a platform team relies on: upgrades, settings, metrics, logs and the pod template."""

import base64
import json

import msgspec

from mapreduce.protocol.control import PROTOCOL_VERSION
from mapreduce.protocol.work import Plan
from mapreduce_operator.api.labels import PLAN_LABEL
from tests.kube.objects import volume
from tests.support.kind import image
from tests.support.kind.cues import MAPS, CuedJob
from tests.support.kind.space import condition, eventually, resource

ONE = {"count": 1}


def test_an_upgrade_in_the_middle_of_a_job_changes_the_settings_and_loses_nothing(
    new_space, operator, clean
):
    space, limited, unlisted = new_space(), new_space(), new_space()
    job = CuedJob(space, clean).start()
    job.halfway_through_maps()
    with operator.configured(
        namespaces=[space.name, limited.name],
        policy={"serviceAccounts": ["runner"], "images": ["team/*"]},
        workers={"count": 2, "env": [{"name": "FROM_CHART", "value": "$(yes)"}]},
        networkPolicy={"enabled": True},
    ):
        ignored, from_future = unlisted.start_all(
            *(CuedJob(unlisted, clean, name, workers=ONE) for name in ("ignored", "future"))
        )
        newer = json.dumps({"status": {"phase": "Running", "epoch": 1, "checkpoint": "99:"}})
        unlisted.kubectl("patch", "mrj/future", "--subresource=status", "--type=merge", "-p", newer)
        job.halfway_through_reduces()

        limited.write({"in/a.txt": "line\n"})
        limited.apply(resource("ServiceAccount", "runner"))
        code = "import os\ndef mapper(*_): yield None, os.environ['FROM_CHART']"
        allowed, account, old_field, stranger, image_volume = limited.submit(
            *(
                limited.manifest(code, name=name, workers=ONE | workers)
                for name, workers in {
                    "allowed": {"template": {"spec": {"serviceAccountName": "runner"}}},
                    "account": {"template": {"spec": {"serviceAccountName": "admin"}}},
                    "old-field": {"template": {"spec": {"serviceAccount": "admin"}}},
                    "image": {"image": "127.0.0.1:1/stranger"},
                    "volume": volume(image={"reference": "127.0.0.1:1/stranger"})["workers"],
                }.items()
            )
        )
        account.wait().failed("policy.serviceAccounts")
        old_field.wait().failed("policy.serviceAccounts")
        stranger.wait().failed("policy.images")
        image_volume.wait().failed("policy.images")
        assert allowed.wait().succeeded().lines == ["$(yes)"]
        assert len(limited.get("networkpolicies")) == 1
        assert ignored.status.epoch == 0
        assert "orbidden" not in operator.logs().replace('"reason": "Forbidden"', "")

    assert job.finish().epoch >= 3
    assert not job.repeated()
    ignored.finish()
    from_future.wait().failed("checkpoint has version 99")


def test_metrics_probes_and_logs(space, operator, clean):
    def of_job(name, **labels):
        return operator.metric(f"mapreduce_job_{name}", namespace=space.name, **labels)

    operator.await_standby()
    ended = operator.metric("mapreduce_jobs_ended_total", phase="Succeeded")
    job = CuedJob(space, clean, workers=ONE).start()
    job.halfway_through_maps(workers=1)
    assert of_job("tasks", kind="map", state="completed") == MAPS // 2
    assert of_job("workers", state="ready") == 1
    assert operator.metric("mapreduce_jobs", namespace=space.name, phase="Running") == 1
    replicas = [pod["metadata"]["name"] for pod in operator.pods()]
    assert sorted(operator.metric("mapreduce_leader", pod=pod) for pod in replicas) == [0, 1]
    assert {operator.fetch("/healthz", pod) for pod in replicas} == {"ok\n"}

    job.finish()
    job.event("Succeeded")
    assert operator.metric("mapreduce_jobs_ended_total", phase="Succeeded") == ended + 1
    assert of_job("tasks") == 0
    lines = [json.loads(line) for line in operator.logs().splitlines()]
    about = [line for line in lines if line.get("object", {}).get("namespace") == space.name]
    assert [line["reason"] for line in about] == ["Succeeded"]


def test_the_template_brings_sidecars_tolerations_devices_and_pull_secrets(space, cluster, clean):
    node = cluster.control_plane.name
    sidecar = {"image": image.IMAGE, "command": ["sleep", "infinity"]}
    spec = {
        "containers": [{"name": "plain"} | sidecar],
        "initContainers": [{"name": "native", "restartPolicy": "Always"} | sidecar],
        "tolerations": [{"key": "node-role.kubernetes.io/control-plane", "operator": "Exists"}],
        "imagePullSecrets": [{"name": "registry"}],
    }
    device = {"resources": {"limits": {"example.com/gpu": 1}}}
    capacity = json.dumps({"status": {"capacity": {"example.com/gpu": "1"}}})
    cluster.kubectl("patch", "node", node, "--subresource=status", "--patch", capacity)

    job = CuedJob(space, clean, workers=ONE | device | {"template": {"spec": spec}}).start()
    assert job.await_runs("map", 1)[0].node == node
    [pod] = job.pods()
    assert [each["name"] for each in pod["spec"]["containers"]] == ["worker", "plain"]
    assert pod["spec"]["imagePullSecrets"] == [{"name": "registry"}]
    job.finish()
    eventually(lambda: not job.pods(), "the pod to go, with its sidecars")


def running(script):
    containers = [{"name": "worker", "command": ["python", "-c", script]}]
    return ONE | {"template": {"spec": {"containers": containers}}}


def speaking(version):
    return running(
        "import runpy, mapreduce.protocol.control as control\n"
        f"control.PROTOCOL_VERSION = {version}\n"
        "runpy.run_module('mapreduce.worker', run_name='__main__')"
    )


def test_workers_that_are_too_old_too_new_or_broken_are_named_as_such(space):
    cases = {
        "old": speaking(PROTOCOL_VERSION - 1),
        "new": speaking(PROTOCOL_VERSION + 1),
        "broken": running("raise SystemExit('no such module')"),
    }
    *mismatched, broken = space.submit(
        *(space.manifest(name=name, steps=[{}], workers=each) for name, each in cases.items())
    )
    for job in mismatched:
        status = job.wait().failed(f"the worker image is too {job.name}").status
        assert condition(status, "Failed").reason == "WorkerVersion"
    assert "exited with code 1: no such module" in broken.stuck("WorkersDying").message


def test_workers_from_before_a_field_that_the_job_sets_are_named_as_too_old(space):
    earlier = running(
        "import runpy, mapreduce.spec as spec\n"
        "del spec.Input.model_fields['joined_archives']\n"
        "for model in spec.Input, spec.Step, spec.JobSpec: model.model_rebuild(force=True)\n"
        "spec.Input.joined_archives = None  # Today's validators read it.\n"
        "runpy.run_module('mapreduce.worker', run_name='__main__')"
    )
    inputs = [{"path": "pvc://data/in", "joinedArchives": "files"}]
    space.write({"in/a.txt": "tide\n"})
    job = space.start(steps=[{}], inputs=inputs, workers=earlier)
    status = (
        job.wait().failed("image is too old for this job's spec.inputs[0].joinedArchives").status
    )
    assert condition(status, "Failed").reason == "WorkerVersion"
    job.patch(retry=1, workers={"template": None})
    space.kubectl("wait", "--for=condition=Complete", "mrj/test", "--timeout=1m")


def test_a_plan_from_a_later_release_is_named_as_such(space, operator, clean):
    job = CuedJob(space, clean, workers=ONE).start()
    job.await_runs("map", 1)
    job.patch(suspend=True)
    eventually(lambda: not job.pods(), "the pod to go")
    for stored in space.get("configmaps", f"--selector={PLAN_LABEL}"):
        plan = msgspec.msgpack.decode(base64.b64decode(stored["binaryData"]["chunk"]), type=Plan)
        later = msgspec.structs.replace(plan, body=bytes([99]) + plan.body[1:])
        stored["binaryData"]["chunk"] = base64.b64encode(msgspec.msgpack.encode(later)).decode()
        space.kubectl("replace", "--force", "--filename=-", stdin=json.dumps(stored))
    operator.restart()
    job.allow().patch(suspend=False)
    job.wait().failed("plan has version 99")
