"""A real S3 server: SeaweedFS, with its telemetry off.

Import the fixtures `s3_server` and `bucket` into a conftest or a test module. For pods on kind,
call `running_s3(folder, address)` with an address of this machine that the nodes can reach.
"""

import json
import os
import socket
import subprocess
import uuid
from contextlib import ExitStack, contextmanager
from pathlib import Path

import boto3
import pytest
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from tests.support.programs import require
from tests.support.waiting import wait_until

WRITER, READER = "writer", "reader"
_LOOPBACK = "127.0.0.1"
_SERVICES = ("master", "volume", "filer", "s3")
_BUCKET = "tests"
_SERVER = pytest.StashKey()


class S3Server:
    def __init__(self, endpoint):
        self.endpoint = endpoint
        self.client = boto3.Session(WRITER, f"{WRITER}-secret", region_name="us-east-1").client(
            "s3", endpoint_url=endpoint, config=Config(retries={"total_max_attempts": 1})
        )

    def environment(self, user=WRITER):
        """What a worker needs to reach this server. `READER` may not write."""
        return {
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_ACCESS_KEY_ID": user,
            "AWS_SECRET_ACCESS_KEY": f"{user}-secret",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    def new_folder(self):
        """An unused prefix. A bucket for each test would cost SeaweedFS a set of volumes."""
        return S3Folder(self.client, _BUCKET, uuid.uuid4().hex[:12])

    def is_ready(self):
        try:
            if not self.client.list_buckets().get("Buckets"):
                self.client.create_bucket(Bucket=_BUCKET)
            return self.client.put_object(Bucket=_BUCKET, Key="ready", Body=bytes(4096))
        except (BotoCoreError, ClientError):
            return False


class S3Folder:
    def __init__(self, client, bucket, prefix):
        self.client, self.bucket, self.prefix = client, bucket, prefix
        self.path = f"s3://{bucket}/{prefix}"

    def __truediv__(self, name):
        return S3Folder(self.client, self.bucket, f"{self.prefix}/{name}")

    def write(self, files):
        for name, data in files.items():
            self.client.put_object(Bucket=self.bucket, Key=f"{self.prefix}/{name}", Body=data)

    def read(self):
        """Every object's bytes, by its name below this folder."""
        pages = self.client.get_paginator("list_objects_v2")
        found = pages.paginate(Bucket=self.bucket, Prefix=f"{self.prefix}/")
        keys = sorted(item["Key"] for page in found for item in page.get("Contents", []))
        return {
            key[len(self.prefix) + 1 :]: self.client.get_object(Bucket=self.bucket, Key=key)[
                "Body"
            ].read()
            for key in keys
        }

    def leftovers(self):
        """Uploads that were neither completed nor aborted."""
        pages = self.client.get_paginator("list_multipart_uploads").paginate(Bucket=self.bucket)
        uploads = [upload for page in pages for upload in page.get("Uploads", [])]
        return [upload for upload in uploads if upload["Key"].startswith(f"{self.prefix}/")]


def free_ports(count):
    with ExitStack() as held:
        sockets = [held.enter_context(socket.create_server((_LOOPBACK, 0))) for _ in range(count)]
        return [listener.getsockname()[1] for listener in sockets]


@contextmanager
def running_s3(folder, address=_LOOPBACK):
    """Only the S3 gateway listens on `address`. The rest stays on loopback."""
    require("weed")
    identities = [
        {"name": user, "credentials": [{"accessKey": user, "secretKey": f"{user}-secret"}]}
        | {"actions": actions}
        for user, actions in (
            (WRITER, ["Admin", "Read", "List", "Write"]),
            (READER, ["Read", "List"]),
        )
    ]
    (folder / "s3.json").write_text(json.dumps({"identities": identities}))
    names = [f"{service}.port{kind}" for service in _SERVICES for kind in ("", ".grpc")]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    options = ports | {
        "dir": folder,
        "ip": _LOOPBACK,
        "ip.bind": _LOOPBACK,
        "master.telemetry": "false",
        "master.peers": "none",
        "master.volumeSizeLimitMB": 1024,
        "volume.max": 64,
        "volume.minFreeSpace": "1MiB",
        "filer": "true",
        "s3": "true",
        "s3.ip.bind": address,
        "s3.config": folder / "s3.json",
        "s3.port.iceberg": 0,
    }
    command = ["weed", "server", *(f"-{name}={value}" for name, value in options.items())]
    log = folder / "weed.log"
    with log.open("wb") as output:
        environment = {"PATH": os.environ["PATH"], "HOME": str(folder)}
        process = subprocess.Popen(
            command, cwd=folder, env=environment, stdout=output, stderr=output
        )
    try:
        server = S3Server(f"http://{address}:{ports['s3.port']}")
        wait_until(lambda: process.poll() is not None or server.is_ready(), "SeaweedFS")
        assert process.poll() is None, log.read_text()
        yield server
    finally:
        process.kill()
        process.wait()
        # It puts these in /tmp whatever it is told.
        for port in ports.values():
            for leftover in Path("/tmp").glob(f"seaweedfs-*-{port}.sock"):
                leftover.unlink()


def pytest_itemcollected(item):
    """Import this too, so that only one of xdist's processes starts a server."""
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    for fixture, group in (("bucket", "s3"), ("gcs", "clouds"), ("azure", "clouds")):
        if fixture in item.fixturenames or parameters.get("folder") == fixture:
            item.add_marker(pytest.mark.xdist_group(group))
            return


@pytest.fixture(scope="session")
def s3_server(pytestconfig, tmp_path_factory):
    """Each conftest that imports this gets a fixture of its own, and they share the server."""
    if _SERVER not in pytestconfig.stash:
        running = ExitStack()
        pytestconfig.add_cleanup(running.close)
        folder = tmp_path_factory.mktemp("s3")
        pytestconfig.stash[_SERVER] = running.enter_context(running_s3(folder))
    return pytestconfig.stash[_SERVER]


@pytest.fixture
def bucket(s3_server, monkeypatch):
    """An empty folder on S3, with the environment set up to reach it."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in s3_server.environment().items():
        monkeypatch.setenv(name, value)
    return s3_server.new_folder()
