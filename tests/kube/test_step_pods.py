import json

import pytest

from mapreduce_operator.kube.locality.data_locality import DataLocality, LocalData, used_by
from mapreduce_operator.kube.locality.pod_placement import Placement
from mapreduce_operator.kube.podspec.policy import refusal
from mapreduce_operator.kube.podspec.template import full_template, spec_for, worker_of
from mapreduce_operator.kube.podspec.worker_pod import PodBuilder
from mapreduce_operator.master.worker_kinds import kinds_of_steps
from tests.kube.forbidden import NEEDS_A_SETTING
from tests.kube.objects import JOB, config, spec


def test_a_steps_settings_lie_over_the_jobs():
    small = {"cpu": "2500m", "memory": "1Gi"}
    job = {
        "image": "theirs:1",
        "resources": {"requests": small, "limits": {"memory": "1Gi"}},
        "env": [{"name": "A", "value": "job"}, {"name": "B", "value": "job"}],
        "template": {"spec": {"nodeSelector": {"team": "a"}}},
    }
    own = {
        "slots": 3,
        "resources": {"requests": {"memory": "30Gi"}, "limits": {"nvidia.com/gpu": 1}},
        "env": [{"name": "B", "value": "step"}],
        "scratch": {"size": "5Gi"},
        "template": {"spec": {"nodeSelector": {"pool": "gpu"}}},
    }
    whole = spec(workers=job, steps=[{}, {"workers": own}])
    asked = spec_for(whole, 2)
    builder = PodBuilder(JOB, asked, full_template(asked.workers, config().workers), "m:1", "id")
    pod = builder.worker("1-0-step2", DataLocality(), Placement(), 1)
    worker = worker_of(pod)
    env = {each["name"]: each.get("value") for each in worker["env"]}
    settings = json.loads(env["MAPREDUCE_WORKER"])
    assert worker["resources"] == {
        "requests": {"cpu": "2500m", "memory": "30Gi"},
        "limits": {"nvidia.com/gpu": 1},
    }
    assert (worker["image"], env["A"], env["B"]) == ("theirs:1", "job", "step")
    assert pod["spec"]["nodeSelector"] == {"team": "a", "pool": "gpu"}
    assert {"sizeLimit": "5Gi"} in [each.get("emptyDir") for each in pod["spec"]["volumes"]]
    assert (settings["slots"], settings["cores"]) == (3, 2.5)
    assert whole.workers.resources["requests"]["memory"] == "1Gi"


def test_steps_are_of_one_kind_unless_their_pods_would_differ():
    own = [{"slots": 2}, {"slots": 2, "count": 5}, {"count": 3}, {"slots": 1}, None, {"slots": 4}]
    assert kinds_of_steps(spec(steps=[{"workers": each} for each in own])) == [1, 1, 0, 0, 0, 6]


@pytest.mark.parametrize(("fields", "setting"), NEEDS_A_SETTING.values(), ids=NEEDS_A_SETTING)
def test_policy_judges_a_steps_workers(fields, setting):
    asked = spec(**fields | {"workers": {}, "steps": [{}, {"workers": fields["workers"]}]})
    refused = refusal(asked, "team", config())
    assert refused.message.startswith("spec.steps[1].workers.template: ")
    assert f"policy.{setting}" in refused.message
    assert refusal(asked, "team", config(**{setting: True})) is None


def test_a_malformed_template_is_refused_before_any_step_runs():
    refused = refusal(spec(steps=[{"workers": {"env": [{"value": "a"}]}}]), "team", config())
    assert refused.message.startswith("spec.steps[0].workers.env[0].name")


def test_a_steps_pods_need_only_the_nodes_of_what_it_reads_and_writes():
    asked = spec(inputs=[{"path": "node:///data/a"}, {"path": "pvc://in"}], steps=[{}, {}])
    held = [LocalData("inputs[0]", frozenset("ab"), "/data")]
    held += [LocalData("in", frozenset("c")), LocalData("out", frozenset("d"))]
    assert used_by([0], asked, DataLocality(held)).data_nodes == set("abcd")
    assert used_by([1], asked, DataLocality(held)).data_nodes == set("d")
