"""What the operator does about `cache.path`, which it never opens."""

from mapreduce_operator.kube.locality.data_locations import claim_names, locate_data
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


def test_a_cache_inside_the_pod_is_refused():
    refused = refusal(spec(cache={"path": "/kept"}), "team", config())
    assert "spec.cache.path: /kept is inside the pod" in refused.message
