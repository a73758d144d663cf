"""The node behind each name and address by which an HDFS DataNode may be known."""

from collections.abc import Iterator

from mapreduce_operator.kube.apiserver.objects import PODS, Json
from mapreduce_operator.kube.cluster import Cluster

_DATANODE_PORTS = {9864, 9865, 9866, 50010, 50075}


async def host_nodes(cluster: Cluster) -> dict[str, str]:
    hosts: dict[str, str] = {}
    for namespace in cluster.config.namespaces or [""]:
        async for pod in cluster.client.each(PODS, namespace, fieldSelector="status.phase=Running"):
            if is_datanode(pod):
                names = pod_hosts(pod, cluster.config.cluster_domain)
                hosts |= dict.fromkeys(names, pod["spec"]["nodeName"])
    for node in cluster.nodes.all():
        hosts |= dict.fromkeys([node.name, *node.addresses], node.name)
    return hosts


def is_datanode(pod: Json) -> bool:
    """A table of every pod in a large cluster would not fit in a message."""
    metadata, containers = pod["metadata"], pod["spec"]["containers"]
    words = [metadata["name"], *metadata.get("labels", {}).values()]
    words += [container["name"] for container in containers]
    ports = {port["containerPort"] for each in containers for port in each.get("ports", [])}
    return "datanode" in " ".join(words).lower().replace("-", "") or bool(ports & _DATANODE_PORTS)


def pod_hosts(pod: Json, cluster_domain: str) -> Iterator[str]:
    metadata, spec = pod["metadata"], pod["spec"]
    yield from (address["ip"] for address in pod["status"].get("podIPs", []))
    yield (hostname := spec.get("hostname") or metadata["name"])
    if subdomain := spec.get("subdomain"):
        yield f"{hostname}.{subdomain}.{metadata['namespace']}.svc.{cluster_domain}"
