import pytest

from mapreduce_operator.kube.certificates import IDENTITY_PREFIX
from mapreduce_operator.kube.podspec.policy import refusal
from tests.kube.forbidden import (
    BORROWED_FROM_THE_CHART,
    CHART_POD,
    NEEDS_A_SETTING,
    NEVER_ALLOWED,
    NODE_MOUNT,
    mounting,
)
from tests.kube.objects import config, pod, spec, volume, worker

EVERYTHING = {setting: True for _, setting in NEEDS_A_SETTING.values()}


def judge(fields, namespace="team", **policy):
    return refusal(spec(**fields), namespace, config(**policy))


@pytest.mark.parametrize(("fields", "setting"), NEEDS_A_SETTING.values(), ids=NEEDS_A_SETTING)
def test_only_its_own_setting_allows_each_grant(fields, setting):
    refused = judge(fields, **EVERYTHING | {setting: False})
    assert refused.reason == "Forbidden"
    assert f"policy.{setting}" in refused.message
    assert judge(fields, **{setting: True}) is None


def judge_beside_the_charts_pod(fields, **policy):
    settings = config(**policy)
    workers = settings.workers.model_copy(update={"template": {"spec": CHART_POD}})
    return refusal(spec(**fields), "team", settings.model_copy(update={"workers": workers}))


@pytest.mark.parametrize(
    ("fields", "setting"), BORROWED_FROM_THE_CHART.values(), ids=BORROWED_FROM_THE_CHART
)
def test_a_job_cannot_borrow_what_the_charts_template_has(fields, setting):
    refused = judge_beside_the_charts_pod(fields, **EVERYTHING | {setting: False})
    assert f"policy.{setting}, since this template edits or uses" in refused.message
    assert judge_beside_the_charts_pod(fields, **{setting: True}) is None


def test_sharing_processes_reaches_into_all_the_charts_containers():
    message = judge_beside_the_charts_pod(pod(shareProcessNamespace=True)).message
    assert "runAsUser in container tune" in message
    assert "serviceAccountToken in volume token" in message


@pytest.mark.parametrize(
    "fields",
    [
        {},
        worker(env=[{"name": "A", "value": "1"}]),
        pod(initContainers=[{"name": "plain", "command": ["id"]}]),
        pod(volumes=[{"name": "host", "emptyDir": {}}], containers=[mounting("host")]),
    ],
)
def test_the_charts_grants_do_not_count_against_other_jobs(fields):
    assert judge_beside_the_charts_pod(fields) is None


@pytest.mark.parametrize(("fields", "phrase"), NEVER_ALLOWED.values(), ids=NEVER_ALLOWED)
def test_no_setting_allows_these(fields, phrase):
    assert phrase in judge(fields, **EVERYTHING).message


def test_a_node_path_cannot_climb_out_of_its_root():
    with pytest.raises(ValueError, match="may not contain"):
        judge({"inputs": [{"path": "node:///data/../etc"}]})


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"inputs": [{"path": "node:///data/logs"}]},
        volume(emptyDir={}, hostPath=None),
        worker(volumeMounts=[NODE_MOUNT | {"readOnly": True}]),
        worker(livenessProbe={"tcpSocket": {"port": 7071}}, lifecycle={"stopSignal": "SIGINT"}),
        pod(securityContext={"runAsUser": 1000}, hostNetwork=False),
    ],
)
def test_ordinary_jobs_pass(fields):
    assert judge(fields) is None


def test_the_operators_namespace_is_closed():
    assert "own namespace" in judge({}, "system").message


def test_lists_limit_images_and_service_accounts():
    lists = {"images": ["team/*"], "serviceAccounts": ["runner"]}
    for image in ("ours:1", "team/job:2"):
        assert judge({"workers": {"image": image}}, **lists) is None
    assert judge(pod(serviceAccountName="runner"), **lists) is None
    for fields in (
        {"workers": {"image": "other"}},
        pod(initContainers=[{"name": "init", "image": "other"}]),
        volume(image={"reference": "other"}),
        pod(serviceAccountName="other"),
        pod(serviceAccount="other"),
    ):
        assert "other is not in the chart's policy" in judge(fields, **lists).message


@pytest.mark.parametrize(
    ("source", "lasts"),
    [({"persistentVolumeClaim": {"claimName": "c"}}, True), ({"emptyDir": {}}, False)],
)
def test_a_plain_output_path_must_be_on_lasting_storage(source, lasts):
    mount = {"name": "worker", "volumeMounts": [{"name": "disk", "mountPath": "/disk"}]}
    mount["workingDir"] = "/disk"
    template = pod(volumes=[{"name": "disk"} | source], containers=[mount])
    assert (judge(template | {"output": {"path": "/disk/out"}}) is None) == lasts
    for path in ("/disk/../out", "~/out"):
        assert "spec.output.path" in judge(template | {"output": {"path": path}}).message


@pytest.mark.parametrize(
    ("fields", "field"),
    [
        (pod(containers=[{"image": "x"}]), "containers[0].name"),
        (pod(tolerations={}), "tolerations"),
        (worker(securityContext=[]), "securityContext"),
        (pod(nodeName="a"), "nodeName"),
    ],
)
def test_a_template_of_the_wrong_shape_is_refused_by_field(fields, field):
    refused = judge(fields)
    assert refused.reason == "InvalidSpec"
    assert field in refused.message


def test_an_s3_secret_may_not_be_another_jobs_identity():
    def reading_with(secret):
        return judge({"inputs": [{"path": "s3://bucket", "s3": {"secret": secret}}]})

    assert reading_with("keys") is None
    assert "belongs to another job" in reading_with(f"{IDENTITY_PREFIX}other").message
