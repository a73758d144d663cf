"""What the API server refuses, and what is left for the operator to refuse."""

import pytest
import yaml

from tests.support.kind.commands import CommandError
from tests.support.kind.space import condition

CODE = "def mapper(key, value): yield key, value"
SUM = {"builtin": "sum"}
STORE = {"endpoint": "https://store.example"}
PACED = {"concurrency": 4, "rateLimit": "5/s", "retries": 2, "stateless": True}
RIGHT = [
    {"inputs": [{"list": "paths.txt"}]},
    {"inputs": [{"path": "in", "encoding": "latin-1", "recordDelimiter": ";"}]},
    {"inputs": [{"path": "in", "format": "warc", "columns": ["url"]}]},
    {"inputs": [{"path": "s3://b/in", "s3": STORE | {"anonymous": True}}]},
    {"cache": {"path": "s3://b/cache", "s3": STORE | {"secret": "keys", "requesterPays": True}}},
    {"steps": [{"mapper": {"function": "f"} | PACED, "reducer": {"function": "g"} | PACED}]},
    {"steps": [{"mapper": {"command": "cat", "stateless": True}}]},
    {"steps": [{"repeat": {"max": 2, "while": "changed", "atMax": "stop"}}]},
]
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
    ({"inputs": [{"format": "text"}]}, "set path or list"),
    ({"inputs": [{"list": "paths.txt", "copies": 2}]}, "only to node://"),
    ({"inputs": [{"path": "in", "format": "parquet", "encoding": "latin-1"}]}, "encoding applies"),
    ({"inputs": [{"path": "in", "format": "csv", "recordDelimiter": ";"}]}, "Delimiter applies"),
    ({"inputs": [{"path": "s3://b/in", "s3": STORE}]}, "endpoint needs secret or anonymous"),
    ({"output": {"s3": {"secret": "keys", "anonymous": True}}}, "spec.output.s3: .*not both"),
    ({"output": {"path": "https://store.example/out"}}, "spec.output: .*for input only"),
    ({"cache": {"path": "s3://b/c", "s3": {"anonymous": True, "requesterPays": True}}}, "Pays"),
    ({"steps": [{"mapper": {"command": "cat", "retries": 2}}]}, "retries need a function"),
    ({"steps": [{"repeat": {"max": 2, "atMax": "stop"}}]}, "atMax applies"),
]


def test_apply_accepts_what_each_rule_allows(space):
    jobs = [space.manifest(CODE, name=f"job-{n}", **fields) for n, fields in enumerate(RIGHT)]
    said = space.kubectl("create", "--dry-run=server", "-f-", stdin=yaml.safe_dump_all(jobs))
    assert said.count("created") == len(RIGHT)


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
        "cache": {"cache": {"path": "pvc://data/cache"}},
        "steps": {"steps": [{}]},
        "workers.template": {"workers": {"template": {"spec": {"hostPID": True}}}},
        "workers.image": {"workers": {"image": "another"}},
        "workers.resources": {"workers": {"resources": {"limits": {"memory": "1Gi"}}}},
        "faults": {"faults": {"maxAttempts": 1}},
    }
    for field, edit in edits.items():
        with pytest.raises(CommandError, match=f"spec.{field}: Forbidden"):
            job.patch(**edit)
    job.patch(activeDeadlineSeconds=60, ttlSecondsAfterFinished=60, workers={"count": 3})
