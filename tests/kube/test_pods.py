"""From the chart's defaults and a job's template to a pod."""

import json

import pytest

from mapreduce_operator.kube.config import WorkerDefaults
from mapreduce_operator.kube.locality.data_locality import DataLocality, LocalData
from mapreduce_operator.kube.locality.nodes import required_terms
from mapreduce_operator.kube.locality.pod_placement import Placement
from mapreduce_operator.kube.podspec.template import full_template, worker_of
from mapreduce_operator.kube.podspec.worker_pod import NODE_VOLUME_PREFIX, PodBuilder
from tests.kube.objects import JOB, node, pod, spec, term

ANYWHERE = Placement()


def make(locality=None, placement=ANYWHERE, defaults=None, job=JOB, count=2, **fields):
    asked = spec(**fields)
    template = full_template(asked.workers, WorkerDefaults(image="ours:1", **defaults or {}))
    builder = PodBuilder(job, asked, template, "master:1", "id")
    return builder.worker("1-0", locality or DataLocality(), placement, count)


def variables(made):
    return {each["name"]: each for each in worker_of(made)["env"]}


def test_every_container_is_restricted_and_has_no_token():
    made = make(**pod(containers=[{"name": "side"}], initContainers=[{"name": "init"}]))["spec"]
    assert made["automountServiceAccountToken"] is False
    assert made["securityContext"]["runAsNonRoot"] is True
    for container in made["containers"] + made["initContainers"]:
        assert container["securityContext"] == {
            "allowPrivilegeEscalation": False,
            "capabilities": {"drop": ["ALL"]},
        }


def test_a_job_overrides_the_charts_defaults_without_blending():
    secret = {"name": "A", "valueFrom": {"secretKeyRef": {"name": "s", "key": "k"}}}
    defaults = {
        "env": [{"name": "A", "value": "chart"}, {"name": "B", "value": "chart"}],
        "resources": {"requests": {"memory": "512Mi"}},
    }
    limits = {"limits": {"memory": "256Mi"}}
    made = make(defaults=defaults, workers={"env": [secret], "resources": limits})
    assert variables(made)["A"] == secret
    assert variables(made)["B"]["value"] == "chart"
    assert worker_of(made)["resources"] == limits
    assert worker_of(make(defaults=defaults))["resources"] == defaults["resources"]


def test_a_template_cannot_change_whose_pod_it_is():
    labels = {"mapreduce.dev/job-uid": "another", "team": "a"}
    template = {"metadata": {"labels": labels}, "spec": {"restartPolicy": "Always"}}
    made = make(workers={"template": template})
    assert made["metadata"]["labels"]["mapreduce.dev/job-uid"] == JOB["metadata"]["uid"]
    assert made["metadata"]["labels"]["team"] == "a"
    assert made["spec"]["restartPolicy"] == "Never"


def test_the_longest_job_name_gives_a_valid_pod():
    name = "a" * 39 + "." + "b" * 213
    made = make(job=JOB | {"metadata": JOB["metadata"] | {"name": name}})["metadata"]
    assert made["name"] == "a" * 39 + "-0123abcd-1-0"
    assert max(map(len, made["labels"].values())) == 63


def test_only_the_output_is_writable_and_only_a_data_node_mounts_its_disk():
    holding = LocalData("inputs[0]", frozenset("a"), "/data")
    locality = DataLocality([holding], claims=["in", "out"], output_claim="out")
    made = make(locality, Placement("a"))
    mounts = worker_of(made)["volumeMounts"]
    writable = {mount["mountPath"] for mount in mounts if not mount["readOnly"]}
    assert writable == {"/mapreduce/claims/out", "/mapreduce/scratch"}
    [disk] = [each for each in made["spec"]["volumes"] if "hostPath" in each]
    assert disk["name"].startswith(NODE_VOLUME_PREFIX)
    assert not any("hostPath" in each for each in make(locality)["spec"]["volumes"])


def test_a_placement_narrows_each_of_the_templates_own_terms():
    terms = {"nodeSelectorTerms": [term("pool", "In", "x"), term("pool", "In", "y")]}
    own = pod(affinity={"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}})
    nodes = [node(name, labels={"pool": pool}) for name, pool in zip("abc", "xyz", strict=True)]

    def fitting(placement):
        required = required_terms(make(placement=placement, **own)["spec"])
        return [each.name for each in nodes if each.matches(required)]

    assert fitting(ANYWHERE) == fitting(Placement(preferred="a")) == ["a", "b"]
    assert fitting(Placement("b")) == fitting(Placement(excluded=frozenset("a"))) == ["b"]
    assert fitting(Placement("c")) == []


def test_an_inputs_volume_is_read_only_so_that_its_files_keep_their_owners():
    volumes = make(DataLocality(claims=["in", "out"], output_claim="out"))["spec"]["volumes"]
    claims = [each["persistentVolumeClaim"] for each in volumes if "persistentVolumeClaim" in each]
    assert {each["claimName"]: each["readOnly"] for each in claims} == {"in": True, "out": False}


def test_workers_spread_by_a_preference_that_one_node_can_meet():
    made = make(count=40)["spec"]
    [spread] = made["topologySpreadConstraints"]
    assert (spread["maxSkew"], spread["whenUnsatisfiable"]) == (40, "ScheduleAnyway")
    assert not made["affinity"]
    own = [{"topologyKey": "kubernetes.io/hostname", "maxSkew": 1}]
    assert make(**pod(topologySpreadConstraints=own))["spec"]["topologySpreadConstraints"] == own


def test_a_pod_that_waits_for_a_new_node_names_none():
    placement = Placement(preferred="a", excluded=frozenset("b"), names_nodes=False)
    assert not make(placement=placement)["spec"]["affinity"]


@pytest.mark.parametrize(("group", "left"), [(65532, {}), (1000, {"fsGroup": 1000})])
def test_on_openshift_only_a_group_that_someone_chose_is_asked_for(group, left):
    template = {"spec": {"securityContext": {"fsGroup": group}}}
    defaults = WorkerDefaults(image="ours:1", template=template).on_openshift()
    assert defaults.template == {"spec": {"securityContext": left}}


def test_an_s3_secret_is_mounted_where_the_worker_is_told():
    made = make(inputs=[{"path": "s3://bucket/in/*.gz", "s3": {"secret": "my.keys"}}])
    told = json.loads(variables(made)["MAPREDUCE_WORKER"]["value"])["mounts"]["s3"]
    folder = told["s3://bucket/in/"]["secret_folder"]
    (name,) = [m["name"] for m in worker_of(made)["volumeMounts"] if m["mountPath"] == folder]
    assert {"name": name, "secret": {"secretName": "my.keys"}} in made["spec"]["volumes"]
