"""What the operator does about `cache.path`, which it never opens."""

import pytest
import yaml
from typer.testing import CliRunner

from mapreduce_operator.cli.app import app
from mapreduce_operator.kube.locality.data_locality import claim_names, locate_data
from mapreduce_operator.kube.podspec.policy import refusal
from mapreduce_operator.kube.podspec.template import worker_of
from tests.kube.objects import config, spec
from tests.kube.test_pods import make


def test_the_caches_claim_is_mounted_for_writing():
    asked = spec(cache={"path": "pvc://kept/x"})
    locations = locate_data(asked, {}, [], [], [])
    locations.claims = claim_names(asked)
    mounts = {m["mountPath"]: m["readOnly"] for m in worker_of(make(locations))["volumeMounts"]}
    assert (mounts["/mapreduce/claims/kept"], mounts["/mapreduce/claims/in"]) == (False, True)


def rendered(write_job, cache):
    job = write_job(steps=[{}], cache={"path": "s3://old/cache", "version": "2"})
    return CliRunner().invoke(app, ["render", str(job), "-n", "team", "--cache", cache])


@pytest.mark.parametrize("path", ["s3://lake/cache", "pvc://kept/x", "hdfs://site/cache"])
def test_the_flag_replaces_only_the_path_in_what_is_submitted(write_job, path):
    job = yaml.safe_load(rendered(write_job, path).stdout)
    assert job["spec"]["cache"] == {"path": path, "version": "2"}


def test_a_cache_on_the_nodes_disks_is_refused(write_job):
    result = rendered(write_job, "node:///cache")
    assert result.exit_code
    assert "cache.path: node:// is for input only" in f"{result.output}{result.exception}"


def test_a_cache_inside_the_pod_is_refused():
    refused = refusal(spec(cache={"path": "/kept"}), "team", config())
    assert "spec.cache.path: /kept is inside the pod" in refused.message
