"""Which pods count as DataNodes, and the names by which HDFS may know them."""

import pytest

from mapreduce_operator.kube.locality.datanodes import is_datanode, pod_hosts


def pod(name="pod", labels=None, container=None, **spec):
    return {
        "metadata": {"name": name, "namespace": "hdfs"} | ({"labels": labels} if labels else {}),
        "spec": {"containers": [{"name": "main"} | (container or {})]} | spec,
        "status": {"podIPs": [{"ip": "10.0.0.7"}, {"ip": "fd00::7"}]},
    }


@pytest.mark.parametrize(
    ("candidate", "expected"),
    [
        (pod("hdfs-datanode-0"), True),
        (pod(labels={"role": "DataNode"}), True),
        (pod(container={"name": "data-node"}), True),
        (pod(container={"ports": [{"containerPort": 9866}]}), True),
        (pod("hdfs-namenode-0", container={"ports": [{"containerPort": 9870}]}), False),
        (pod("data", labels={"kind": "node"}), False),
    ],
)
def test_a_datanode_is_known_by_a_name_a_label_or_a_port(candidate, expected):
    assert is_datanode(candidate) is expected


def test_a_pod_answers_to_its_addresses_and_its_names():
    assert list(pod_hosts(pod(), "cluster.local")) == ["10.0.0.7", "fd00::7", "pod"]
    named = pod(hostname="dn-0", subdomain="dn")
    assert list(pod_hosts(named, "corp"))[2:] == ["dn-0", "dn-0.dn.hdfs.svc.corp"]
