"""The chart's optional parts, all turned on in one upgrade."""

import json

import pytest

from tests.kube.objects import pod
from tests.support.kind.cluster import DISK
from tests.support.kind.commands import CommandError
from tests.support.kind.cues import CuedJob
from tests.support.kind.space import Space, resource
from tests.support.packages import USES_PACKAGES, make_index, serving

RESOURCES = {"requests": {"cpu": "21m", "memory": "65Mi"}}
GRANTS = ("allowHostPaths", "allowHostNamespaces", "allowPrivilege", "allowApiToken")
ANYTHING = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
SERVICE_MONITORS = resource(
    "CustomResourceDefinition",
    "servicemonitors.monitoring.coreos.com",
    "apiextensions.k8s.io/v1",
    spec={
        "group": "monitoring.coreos.com",
        "scope": "Namespaced",
        "names": {"kind": "ServiceMonitor", "plural": "servicemonitors"},
        "versions": [
            {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": ANYTHING}}
        ],
    },
)


@pytest.fixture(scope="module")
def team(cluster, operator, tmp_path_factory):
    """A namespace without Pod Security, under an operator with these settings."""
    space = Space(cluster, restricted=False)
    with (
        serving(make_index(tmp_path_factory.mktemp("index")), cluster.gateway) as index,
        cluster.having(SERVICE_MONITORS),
    ):
        cluster.kubectl("wait", "--for=condition=Established", "crd", "--all")
        template = {"metadata": {"labels": {"cost-centre": "7"}}}
        workers = {"resources": RESOURCES, "template": template, "packageIndex": index}
        with operator.configured(
            workers=workers | {"count": 1, "max": 1},
            policy=dict.fromkeys(GRANTS, True),
            serviceMonitor={"enabled": True, "labels": {"release": "prometheus"}},
            networkPolicy={"enabled": True, "workerNamespaces": [space.name]},
        ):
            yield space
    space.delete()


@pytest.fixture(scope="module")
def worker(team, clean):
    """The pod of a job that says nothing of its workers."""
    job = CuedJob(team, clean, "plain", workers={}).start()
    job.halfway_through_maps(workers=1)
    [only] = job.pods()
    yield only
    job.finish()


def selected(cluster, kind, namespace, selector):
    terms = [f"{key}={value}" for key, value in selector.get("matchLabels", {}).items()]
    for expression in selector.get("matchExpressions", []):
        assert expression["operator"] == "Exists"
        terms.append(expression["key"])
    return cluster.get(kind, "--namespace", namespace, f"--selector={','.join(terms)}")


def names(objects):
    return {each["metadata"]["name"] for each in objects}


def test_workers_start_from_the_charts_defaults(worker):
    assert worker["spec"]["containers"][0]["resources"] == RESOURCES
    assert worker["metadata"]["labels"]["cost-centre"] == "7"


def test_the_network_policies_admit_workers_to_the_ports_in_use(cluster, operator, team, worker):
    def listens(target, port):
        connect = (
            f"import socket; socket.create_connection(({target['status']['podIP']!r}, {port}))"
        )
        team.kubectl("exec", worker["metadata"]["name"], "--", "python", "-c", connect)

    leader = cluster.get("pod", operator.leader(), "--namespace", operator.namespace)
    protected = [(operator.namespace, operator.pods(), leader), (team.name, [worker], worker)]
    for namespace, pods, server in protected:
        [policy] = (each["spec"] for each in cluster.get("networkpolicies", "-n", namespace))
        assert names(selected(cluster, "pods", namespace, policy["podSelector"])) == names(pods)
        for rule in policy["ingress"]:
            listens(server, rule["ports"][0]["port"])
        [[peer]] = [rule["from"] for rule in policy["ingress"] if "from" in rule]
        assert names(selected(cluster, "pods", team.name, peer["podSelector"])) == names([worker])
        assert not selected(cluster, "pods", operator.namespace, peer["podSelector"])


def test_the_service_monitor_leads_to_each_replicas_metrics(cluster, operator, team, worker):
    [monitor] = cluster.get("servicemonitors", "-n", operator.namespace, "-lrelease=prometheus")
    [service] = names(
        selected(cluster, "services", operator.namespace, monitor["spec"]["selector"])
    )
    of_service = {"matchLabels": {"kubernetes.io/service-name": service}}
    [targets] = selected(cluster, "endpointslices", operator.namespace, of_service)
    [wanted] = monitor["spec"]["endpoints"]
    [port] = [each["port"] for each in targets["ports"] if each["name"] == wanted["port"]]

    pages = {}
    for name in (each["targetRef"]["name"] for each in targets["endpoints"]):
        proxy = f"/api/v1/namespaces/{operator.namespace}/pods/{name}:{port}/proxy"
        pages[name] = cluster.kubectl("get", "--raw", proxy + wanted.get("path", "/metrics"))
    assert pages.keys() == names(operator.pods())
    assert all("\nmapreduce_leader " in page for page in pages.values())
    assert f'name="plain",namespace="{team.name}"' in pages[operator.leader()]


def test_requirements_come_from_the_charts_package_index(team):
    team.write({"line": "line\n"})
    code = {"inline": USES_PACKAGES, "requirements": ["greeting<2"]}
    job = team.start(code, name="packages", inputs=[{"path": "pvc://data/line"}])
    assert job.wait().succeeded().lines == ["1.0\t0.3"]


def test_what_the_policy_allows_reaches_the_pod(team):
    code = """
        import json, os
        def mapper(*_):
            token = os.path.exists("/var/run/secrets/kubernetes.io/serviceaccount/token")
            yield None, json.dumps([os.getuid(), os.path.ismount("/disk"), token])
    """
    asked = pod(
        hostIPC=True,
        automountServiceAccountToken=True,
        securityContext={"runAsNonRoot": False, "runAsUser": 0},
        volumes=[{"name": "disk", "hostPath": {"path": DISK}}],
        containers=[{"name": "worker", "volumeMounts": [{"name": "disk", "mountPath": "/disk"}]}],
    )
    team.write({"line": "line\n"})
    job = team.start(code, name="trusted", inputs=[{"path": "pvc://data/line"}], **asked)
    assert [json.loads(line) for line in job.wait().succeeded().lines] == [[0, True, True]]


def test_an_upgrade_with_a_misspelt_or_wrong_value_is_refused(operator):
    for values, complaint in [({"replica": 3}, "replica"), ({"workers": {"count": 0}}, "count")]:
        with pytest.raises(CommandError, match=f"(?s)schema.*{complaint}"):
            operator.install(**values)
