"""The connection to a name service, and its errors in our terms."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from mapreduce.errors import InfrastructureError, JobError
from mapreduce.storage.hdfs.site import Site, user_name
from mapreduce.storage.hdfs.web import WebHdfs

_DEFAULTS = {
    # Without it, a write fails when a lost DataNode has no spare, as in a cluster of three.
    "dfs.client.block.write.replace-datanode-on-failure.best-effort": "true",
    # The master retries a task, and can say meanwhile what is wrong.
    "dfs.client.failover.max.attempts": "5",
}
_LASTING = re.compile(
    "AccessControlException|AuthorizationException|QuotaExceededException|InvalidPathException"
    "|ParentNotDirectoryException|PathComponentTooLong|MaxDirectoryItemsExceeded"
    "|^(InvalidPath|InvalidArgument|UrlParseError|Unsupported)|SASL|GSSAPI"
)
_connections: dict[tuple[str, str], "HdfsConnection"] = {}


class HdfsConnection:
    def __init__(self, site: Site, authority: str) -> None:
        from hdfs_native import Client

        self.site = site
        with explaining_errors("reach", f"hdfs://{authority}"):
            self.client: Any = Client(f"hdfs://{authority}", _DEFAULTS | site.properties)
        self.web = WebHdfs(
            site.web_addresses(authority), None if site.uses_kerberos else user_name()
        )

    @classmethod
    def shared(cls, site: Site, authority: str) -> "HdfsConnection":
        """One for all the tasks of a process."""
        key = authority, repr((site, user_name()))
        if key not in _connections:
            _connections[key] = cls(site, authority)
        return _connections[key]


@contextmanager
def explaining_errors(verb: str, name: str) -> Iterator[None]:
    """The client's errors lack the path, and most are a Java stack trace in a `RuntimeError`."""
    try:
        yield
    except (FileNotFoundError, FileExistsError):
        raise
    except (RuntimeError, OSError, ValueError) as error:
        cause = re.split(r"\n|\\n", str(error))[0]
        if "java.io.FileNotFoundException" in cause:
            raise FileNotFoundError(name) from None
        lasting = isinstance(error, IsADirectoryError | NotImplementedError) or _LASTING.search(
            cause
        )
        cause = re.sub(r'^\w*RPCError\("[\w.]*?(\w+)", "', r"\1: ", cause).replace('\\"', '"')
        if "Permission denied" in cause:
            cause += "; HADOOP_USER_NAME sets the user"
        raise (JobError if lasting else InfrastructureError)(
            f"cannot {verb} {name}: {cause[:500]}"
        ) from None
