"""HDFS as pods: a NameNode, and a DataNode on each worker node, each with a pod's own address."""

import ipaddress
import json
import re
import shutil
import subprocess
from collections import Counter

from tests.support.hadoop import HERE, jars
from tests.support.hadoop.hdfs import site_xml
from tests.support.kind.cluster import ON_CONTROL_PLANE, SHARED
from tests.support.kind.image import IMAGE
from tests.support.kind.space import eventually, resource

CONFIG_MAP = "site"
_MODULES = "java.se,jdk.unsupported,jdk.security.auth,jdk.management,jdk.httpserver"
_JAVA = (
    "/hadoop/java/bin/java -Xmx300m -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -Xss512k "
    "-Djava.net.preferIPv4Stack=true -Dlog4j.configuration=file:/site/log4j.properties "
    "--add-opens java.base/java.lang=ALL-UNNAMED -cp '/site:/hadoop/jars/*' "
    "org.apache.hadoop.hdfs.server"
)
_GET = "import sys, urllib.request as r; print(r.urlopen(sys.argv[1]).read().decode())"


class KindHdfs:
    def __init__(self, space, block_size):
        self._space = space
        self._datanodes = [f"datanode-{node.name}" for node in space.cluster.workers]
        # The workers' image runs it, with a Java and the jars from the claim's folder.
        home = space.folder / "hadoop"
        shutil.copytree(jars(), home / "jars")
        subprocess.run(["jlink", "--add-modules", _MODULES, "--output", home / "java"], check=True)
        site = {
            "fs.defaultFS": "hdfs://namenode:8020",
            "hadoop.tmp.dir": "/tmp/hadoop",
            "dfs.namenode.datanode.registration.ip-hostname-check": "false",
            "dfs.namenode.redundancy.considerLoad": "false",
            "dfs.permissions.enabled": "false",
            "dfs.replication": 2,
            "dfs.blocksize": block_size,
        }
        logging = (HERE / "log4j.properties").read_text() + "log4j.logger.datanode.webhdfs=INFO\n"
        files = {"hdfs-site.xml": site_xml(site), "log4j.properties": logging}
        service = {"clusterIP": "None", "selector": {"role": "namenode"}}
        name_node = f"{_JAVA}.namenode.NameNode"
        space.apply(
            resource("ConfigMap", CONFIG_MAP, data=files),
            resource("Service", "namenode", spec=service | {"publishNotReadyAddresses": True}),
            self._pod("namenode", f"{name_node} -format && exec {name_node}", ON_CONTROL_PLANE),
        )
        self._await("namenode", 9870, lambda beans: "FSNamesystemState" in beans)
        data_node = f"exec {_JAVA}.datanode.DataNode -Ddfs.datanode.hostname=$(hostname -i)"
        for name, node in zip(self._datanodes, space.cluster.workers, strict=True):
            space.apply(self._pod(name, data_node, {"nodeName": node.name}))
        live = f'"NumLiveDataNodes" : {len(self._datanodes)}'
        self._await("namenode", 9870, lambda beans: live in beans)

    def served(self):
        """Bytes by the DataNodes' own logs and metrics.

        `local` went over WebHDFS to a pod on the same node, and `remote` to anyone else, other
        DataNodes included. `disk` is more, since a DataNode reads ahead of a WebHDFS request.
        """
        totals = Counter()
        nodes = self._space.cluster.get("nodes")
        ranges = {node["metadata"]["name"]: node["spec"]["podCIDR"] for node in nodes}
        for name in self._datanodes:
            beans = json.loads(self._beans(name, 9864))["beans"]
            [activity] = [bean for bean in beans if "DataNodeActivity" in bean["name"]]
            pods_here = ipaddress.ip_network(ranges[name.removeprefix("datanode-")])
            log = self._space.kubectl("logs", name)
            requests = re.findall(r"([0-9.]+) GET \S*op=OPEN\S*length=([0-9]+)\S* 200", log)
            for pod, size in requests:
                totals["local" if ipaddress.ip_address(pod) in pods_here else "remote"] += int(size)
            totals["remote"] += activity["RemoteBytesRead"]
            totals["disk"] += activity["BytesRead"]
        return totals

    def _pod(self, name, script, placement):
        container = {
            "name": "hadoop",
            "image": IMAGE,
            "command": ["sh", "-c", script.replace("$", "$$")],
            "volumeMounts": [
                {"name": each, "mountPath": f"/{each}"} for each in ("hadoop", "site")
            ],
        }
        volumes = [
            {"name": "hadoop", "hostPath": {"path": f"{SHARED}/{self._space.name}/hadoop"}},
            {"name": "site", "configMap": {"name": CONFIG_MAP}},
        ]
        spec = {"containers": [container], "volumes": volumes, "restartPolicy": "Never"}
        pod = resource("Pod", name, spec=spec | placement | {"terminationGracePeriodSeconds": 0})
        pod["metadata"]["labels"] = {"role": name.partition("-")[0]}
        return pod

    def _beans(self, pod, port):
        script = f'python -c "{_GET}" "http://$(hostname -i):{port}/jmx?qry=Hadoop:*" || true'
        return self._space.kubectl("exec", pod, "--", "sh", "-c", script)

    def _await(self, pod, port, check):
        def ready():
            phases = {p["metadata"]["name"]: p["status"]["phase"] for p in self._space.get("pods")}
            for name, phase in phases.items():
                assert phase in ("Pending", "Running"), self._space.kubectl("logs", name)
            return phases[pod] == "Running" and check(self._beans(pod, port))

        eventually(ready, "HDFS to start", timeout=240, pause=3)
