"""The site's configuration: `core-site.xml` and `hdfs-site.xml` in `HADOOP_CONF_DIR`."""

import getpass
import os
import re
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit
from xml.etree import ElementInclude, ElementTree

from mapreduce.errors import JobError

CONFIG_VARIABLE = "HADOOP_CONF_DIR"
_RPC_PORT = 8020
_WEB_PORTS = {"http": 9870, "https": 9871}
_MOST_EXPANSIONS = 20


@dataclass(frozen=True)
class Site:
    folder: str
    properties: dict[str, str]

    @classmethod
    def load(cls) -> "Site":
        folder = os.getenv(CONFIG_VARIABLE, "")
        if not folder and (home := os.getenv("HADOOP_HOME")):
            folder = f"{home}/etc/hadoop"
        written: dict[str, str] = {}
        for name in ("core-site.xml", "hdfs-site.xml") if folder else ():
            written |= _read(Path(folder, name))
        return cls(folder, {name: _expanded(text, written) for name, text in written.items()})

    @property
    def default_file_system(self) -> str:
        return self.properties.get("fs.defaultFS") or self.properties.get("fs.default.name", "")

    @property
    def uses_kerberos(self) -> bool:
        return self.properties.get("hadoop.security.authentication", "").lower() == "kerberos"

    def authority(self, written: str) -> str:
        """A name service, or a host with its port."""
        if not written:
            default = urlsplit(self.default_file_system)
            if default.scheme != "hdfs" or not default.netloc:
                raise JobError(
                    "hdfs:/// names no NameNode, and no core-site.xml sets fs.defaultFS: write "
                    f"hdfs://HOST:PORT/, or set {CONFIG_VARIABLE} or workers.hadoopConfig"
                )
            written = default.netloc
        has_port = re.search(r":[0-9]+$", written)
        if has_port or self._name_nodes(written):
            return written
        return self.properties.get(f"dfs.namenode.rpc-address.{written}", f"{written}:{_RPC_PORT}")

    def web_addresses(self, authority: str) -> list[str]:
        """The WebHDFS URL of each NameNode. Only one of several is active."""
        scheme = "https" if self.properties.get("dfs.http.policy") == "HTTPS_ONLY" else "http"
        rpc = "dfs.namenode.rpc-address"
        suffixes = [f".{authority}.{name}" for name in self._name_nodes(authority)] or [
            name.removeprefix(rpc)
            for name, value in self.properties.items()
            if name.startswith(rpc) and value == authority
        ]
        urls = []
        for suffix in suffixes or [""]:
            rpc_host = self.properties.get(rpc + suffix if suffix else "", authority)
            web = self.properties.get(f"dfs.namenode.{scheme}-address{suffix}", "")
            host, _, port = web.rpartition(":")
            # An address without a suffix may be another cluster's, or only one to listen on.
            if not suffix or host in ("", "0.0.0.0"):
                host = rpc_host.rpartition(":")[0]
            urls.append(f"{scheme}://{host}:{port or _WEB_PORTS[scheme]}")
        return urls

    def number(self, name: str) -> int | None:
        """Sizes may end in k, m or g."""
        text = self.properties.get(name)
        if text is None:
            return None
        match = re.fullmatch("([0-9]+)([kmg]?)", text.lower())
        if not match:
            raise JobError(f"{name} in {self.folder} must be a number, not {text!r}")
        return int(match[1]) << 10 * ["", "k", "m", "g"].index(match[2])

    def _name_nodes(self, service: str) -> list[str]:
        return self.properties.get(f"dfs.ha.namenodes.{service}", "").replace(",", " ").split()


def user_name() -> str:
    try:
        return os.getenv("HADOOP_USER_NAME") or getpass.getuser()
    except (KeyError, OSError):
        raise JobError("this user has no name to give HDFS: set HADOOP_USER_NAME") from None


def _read(file: Path) -> dict[str, str]:
    if not file.exists():
        return {}
    try:
        root = ElementTree.parse(file).getroot()
        ElementInclude.include(root, base_url=str(file))
    except (SyntaxError, OSError) as error:
        raise JobError(f"cannot read {file}: {error}") from None
    return {
        each.findtext("name", "").strip(): each.findtext("value", "").strip()
        for each in root.iter("property")
    }


def _expanded(text: str, properties: dict[str, str]) -> str:
    def value(match: re.Match[str]) -> str:
        name, has_default, default = match[1].partition(":-")
        unknown = default if has_default else match[0]
        if name.startswith("env."):
            return os.getenv(name.removeprefix("env."), unknown)
        return properties.get(name, unknown)

    for _ in range(_MOST_EXPANSIONS):
        earlier, text = text, re.sub(r"\$\{([^${}\s]+)\}", value, text)
        if text == earlier or len(text) > 1 << 16:
            break
    return text
