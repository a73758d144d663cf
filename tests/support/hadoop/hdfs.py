"""A real HDFS on loopback: the name service `site`, with two NameNodes and three DataNodes."""

import copy
import posixpath
from xml.sax.saxutils import escape

from hdfs_native import Client, WriteOptions

from tests.support.hadoop.server import JavaServer

BLOCK = 1 << 20


def site_xml(properties):
    entries = (
        f"<property><name>{name}</name><value>{escape(str(value))}</value></property>\n"
        for name, value in properties.items()
    )
    return f"<configuration>\n{''.join(entries)}</configuration>\n"


class MiniHdfs(JavaServer):
    def __init__(self, folder):
        super().__init__("MiniHdfs", folder)
        self.properties = {"fs.defaultFS": "hdfs://site", "dfs.ha.namenodes.site": "first,second"}
        for name, ports in zip(("first", "second"), self.ask("namenodes").split(), strict=True):
            for kind, port in zip(("rpc", "http"), ports.split(","), strict=True):
                self.properties[f"dfs.namenode.{kind}-address.site.{name}"] = f"127.0.0.1:{port}"
        self.client = Client("hdfs://site", self.properties)

    def configure(self, folder, **changes):
        """Write the site's files, and give the folder for HADOOP_CONF_DIR."""
        folder.mkdir(exist_ok=True)
        (folder / "hdfs-site.xml").write_text(site_xml(self.properties | changes))
        return str(folder)


class HdfsFolder:
    def __init__(self, client, root, authority="site"):
        self.client, self.root, self.path = client, root, f"hdfs://{authority}{root}"

    def __truediv__(self, name):
        below = copy.copy(self)
        below.root, below.path = f"{self.root}/{name}", f"{self.path}/{name}"
        return below

    def write(self, files, replicas=3, block=BLOCK):
        for name, data in files.items():
            options = WriteOptions(block, replicas, overwrite=True)
            with self.client.create(f"{self.root}/{name}", options) as file:
                file.write(data)

    def _below(self):
        try:
            return sorted(self.client.list_status(self.root, True), key=lambda each: each.path)
        except FileNotFoundError:
            return []

    def read(self):
        paths = [each.path for each in self._below() if not each.isdir]
        return {posixpath.relpath(path, self.root): self.client.read(path).read() for path in paths}

    def leftovers(self):
        below = self._below()
        parents = {posixpath.dirname(each.path) for each in below}
        return [each.path for each in below if each.isdir and each.path not in parents]
