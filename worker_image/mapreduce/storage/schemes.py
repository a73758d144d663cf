"""The stores that are reached over a network, by scheme. Each loads its library when named."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from mapreduce.protocol.s3_access import S3Access
from mapreduce.storage.store import Store


class Address(NamedTuple):
    scheme: str
    authority: str
    s3: S3Access | None
    node: str
    """The worker's own."""
    host_nodes: Mapping[str, str]


def _s3(at: Address) -> Store:
    from mapreduce.storage.s3.s3_store import S3Store

    return S3Store(at.authority, at.s3)


def _gcs(at: Address) -> Store:
    from mapreduce.storage.cloud.gcs_store import GcsStore

    return GcsStore(at.authority)


def _azure(at: Address) -> Store:
    from mapreduce.storage.cloud.azure_store import AzureStore

    return AzureStore(at.scheme, at.authority)


def _hdfs(at: Address) -> Store:
    from mapreduce.storage.hdfs.hdfs_store import HdfsStore

    return HdfsStore(at.authority, at.node, at.host_nodes)


def _http(at: Address) -> Store:
    from mapreduce.storage.web.http_store import HttpStore

    return HttpStore(f"{at.scheme}://{at.authority}")


def _hub(at: Address) -> Store:
    from mapreduce.storage.web.hub_store import HubStore

    return HubStore(at.authority)


NETWORK_STORES: dict[str, Callable[[Address], Store]] = {
    "s3": _s3,
    "gs": _gcs,
    "az": _azure,
    "abfss": _azure,
    "hdfs": _hdfs,
    "https": _http,
    "http": _http,
    "hf": _hub,
}
