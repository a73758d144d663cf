"""What the API server refuses, and what is left for the operator to refuse."""

import pytest

from tests.support.kind.commands import CommandError
from tests.support.kind.space import condition

CODE = "def mapper(key, value): yield key, value"
SUM = {"builtin": "sum"}
WRONG = [
    ({"partitons": 3}, 'unknown field "spec.partitons"'),
    ({"partitions": 0}, "spec.partitions"),
    ({"code": {"file": "job.py"}}, "spec.code: .*mapreduce submit"),
    ({"code": {"inline": CODE, "module": "job"}}, "spec.code: .*exactly one"),
    ({"inputs": [{"path": "in", "format": "xml"}]}, r"spec.inputs\[0\].format"),
    ({"inputs": [{"path": "in", "splitSize": "big"}]}, r"spec.inputs\[0\].splitSize"),
    ({"inputs": [{"path": "in", "copies": 2}]}, r"spec.inputs\[0\]: .*copies"),
    ({"inputs": [{"path": "in", "format": "text", "header": True}]}, r"inputs\[0\]: .*header"),
    ({"output": {"ifExists": "replaceFolders"}}, "spec.output: .*needs folder"),
    ({"steps": [{"combiner": SUM}]}, r"spec.steps\[0\]: .*identity"),
    ({"faults": {"taskTimeout": "soon"}}, "spec.faults.taskTimeout"),
]


def test_apply_refuses_a_wrong_manifest_by_the_name_of_the_field(space):
    for fields, complaint in WRONG:
        with pytest.raises(CommandError, match=complaint):
            space.start(**{"code": CODE} | fields)
    assert not space.get("mrj")


def test_what_only_the_operator_can_judge_fails_the_job_by_the_name_of_the_field(space):
    bad_quantity = {"resources": {"limits": {"memory": "plenty"}}}
    cases = {
        "param": ({"inputs": [{"path": "pvc://data/$(DAY)"}]}, "inputs[0].path", "DAY"),
        "lost-output": ({"output": {"path": "/tmp/out"}}, "spec.output.path", "inside the pod"),
        "shape": ({"workers": {"template": {"spec": {"volumes": 1}}}}, "template.spec.volumes"),
        "typo": ({"workers": {"template": {"spec": {"tolerate": []}}}}, "spec.tolerate"),
        "quantity": ({"workers": bad_quantity}, "spec.workers", "quantities"),
    }
    space.submit(*(space.manifest(CODE, name=name, **case[0]) for name, case in cases.items()))
    for name, status in space.await_ends().items():
        assert condition(status, "Failed").reason == "InvalidSpec", status.message
        for phrase in cases[name][1:]:
            assert phrase in status.message
    assert not space.get("pods")


def test_a_job_cannot_be_edited_into_another(space):
    job = space.start(CODE, suspend=True)
    edits = {
        "partitions": {"partitions": 2},
        "output": {"output": {"path": "pvc://data/elsewhere"}},
        "code": {"code": {"inline": ""}},
        "retry": {"retry": 1},
        "workers.template": {"workers": {"template": {"spec": {"hostPID": True}}}},
        "workers.image": {"workers": {"image": "another"}},
        "workers.resources": {"workers": {"resources": {"limits": {"memory": "1Gi"}}}},
        "faults": {"faults": {"maxAttempts": 1}},
    }
    for field, edit in edits.items():
        with pytest.raises(CommandError, match=f"spec.{field}: Forbidden"):
            job.patch(**edit)
    job.patch(activeDeadlineSeconds=60, ttlSecondsAfterFinished=60, workers={"count": 3})
