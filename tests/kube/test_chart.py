"""What Helm renders. The tests on kind install it."""

import json

import pytest
import yaml

from mapreduce_operator.kube.config import CONFIG_VARIABLE, GRPC_PORT, Config
from tests.support.kind.commands import CommandError, run
from tests.support.kind.installation import CHART
from tests.support.programs import require


def render(kind, **values):
    require("helm")
    options = ("--namespace=system", "--set=crds.install=false", "--values=-")
    text = run("helm", "template", "mapreduce", CHART, *options, stdin=json.dumps(values))
    return [each for each in yaml.safe_load_all(text) if each and each["kind"] == kind]


def test_the_operator_understands_the_default_values():
    [deployment] = render("Deployment")
    [container] = deployment["spec"]["template"]["spec"]["containers"]
    [text] = [each["value"] for each in container["env"] if each["name"] == CONFIG_VARIABLE]
    config = Config.model_validate(json.loads(text) | {"pod": "operator-0"})
    assert config.workers.image == container["image"]
    assert not any(config.policy.model_dump().values())
    assert "fsGroup" in config.workers.template["spec"]["securityContext"]
    assert "fsGroup" not in config.workers.on_openshift().template["spec"]["securityContext"]


def test_a_service_mesh_is_told_that_the_masters_port_is_tls():
    [service] = render("Service")
    assert {"name": "tls", "port": GRPC_PORT, "appProtocol": "tls"} in service["spec"]["ports"]


def test_an_install_for_listed_namespaces_can_only_read_nodes_and_volumes_elsewhere():
    [own] = [
        r
        for r in render("ClusterRole", namespaces=["a"])
        if r["metadata"]["name"] == "system:mapreduce"
    ]
    assert [rule["resources"] for rule in own["rules"]] == [["nodes"], ["persistentvolumes"]]


@pytest.mark.parametrize(("aggregate", "roles"), [(True, 2), (False, 0)])
def test_the_user_roles_join_the_built_in_ones_unless_told_not_to(aggregate, roles):
    labels = [r["metadata"]["labels"] for r in render("ClusterRole", rbac={"aggregate": aggregate})]
    joining = [
        each
        for each in labels
        if any("/aggregate-to-" in name and value == "true" for name, value in each.items())
    ]
    assert len(joining) == roles


def test_the_service_monitor_is_optional_and_finds_the_metrics():
    assert not render("ServiceMonitor")
    [monitor], [service] = (
        render("ServiceMonitor", serviceMonitor={"enabled": True}),
        render("Service"),
    )
    assert (
        monitor["spec"]["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    )
    assert {"name": monitor["spec"]["endpoints"][0]["port"], "port": 8080} in service["spec"][
        "ports"
    ]


@pytest.mark.parametrize(
    ("values", "complaint"),
    [
        ({"replica": 2}, "replica"),
        ({"policy": {"nodeRoots": ["relative"]}}, "nodeRoots"),
        ({"namespaces": ["system"]}, "the operator's own"),
    ],
)
def test_wrong_values_are_refused(values, complaint):
    with pytest.raises(CommandError, match=complaint):
        render("Deployment", **values)
