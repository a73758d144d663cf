"""Emulators of Google's and Azure's stores: fake-gcs-server, and Azurite with its telemetry off.

Import the fixtures `gcs` and `azure` into a conftest. Their settings name a loopback endpoint, and
a key or no signature at all, so that no library goes looking for credentials.
"""

import base64
import os
import socket
import subprocess
import uuid
from contextlib import ExitStack, contextmanager, suppress

import pytest

from tests.support.programs import require
from tests.support.s3 import free_ports
from tests.support.waiting import wait_until

ACCOUNT, KEY = "account", base64.b64encode(b"the key of the tests' account").decode()
BUCKET = "tests"
_LOOPBACK = "127.0.0.1"
_RUNNING = pytest.StashKey()


class CloudFolder:
    def __init__(self, server, prefix=None):
        self.server, self.prefix = server, prefix or uuid.uuid4().hex[:12]
        self.path = f"{server.scheme}://{BUCKET}/{self.prefix}"

    def __truediv__(self, name):
        return CloudFolder(self.server, f"{self.prefix}/{name}")

    def write(self, files):
        for name, data in files.items():
            self.server.put(f"{self.prefix}/{name}", data)

    def read(self):
        found = self.server.below(f"{self.prefix}/")
        return {key.removeprefix(f"{self.prefix}/"): data for key, data in sorted(found)}

    def leftovers(self):
        return []


class Gcs:
    scheme = "gs"

    def __init__(self, endpoint):
        from google.auth.credentials import AnonymousCredentials
        from google.cloud.storage import Client

        self.endpoint = endpoint
        client = Client("tests", AnonymousCredentials(), client_options={"api_endpoint": endpoint})
        self.bucket = client.create_bucket(BUCKET)

    def environment(self, endpoint=None):
        return {"STORAGE_EMULATOR_HOST": endpoint or self.endpoint}

    def put(self, key, data):
        self.bucket.blob(key).upload_from_string(data)

    def below(self, prefix):
        names = [blob.name for blob in self.bucket.list_blobs(prefix=prefix)]
        return [(name, self.bucket.blob(name).download_as_bytes()) for name in names]


class Azurite:
    scheme = "az"

    def __init__(self, endpoint):
        from azure.storage.blob import ContainerClient

        self.endpoint = endpoint
        (text,) = self.environment().values()
        self.container = ContainerClient.from_connection_string(text, BUCKET)
        self.container.create_container()

    def environment(self, endpoint=None, credential=f"AccountKey={KEY}"):
        address = f"BlobEndpoint={endpoint or self.endpoint}/{ACCOUNT}"
        return {"AZURE_STORAGE_CONNECTION_STRING": f"AccountName={ACCOUNT};{credential};{address}"}

    def put(self, key, data):
        self.container.upload_blob(key, data, overwrite=True)

    def below(self, prefix):
        names = self.container.list_blob_names(name_starts_with=prefix)
        return [(name, self.container.download_blob(name).readall()) for name in names]


@contextmanager
def _running(command, folder, address, port, **variables):
    def is_listening():
        with suppress(OSError), socket.create_connection((address, port)):
            return True

    require(command[0])
    log = folder / f"{command[0]}.log"
    with log.open("wb") as output:
        variables |= {"PATH": os.environ["PATH"], "HOME": str(folder)}
        process = subprocess.Popen(command, cwd=folder, env=variables, stdout=output, stderr=output)
    try:
        wait_until(lambda: process.poll() is not None or is_listening(), command[0], timeout=120)
        assert process.poll() is None, log.read_text()
        yield f"http://{address}:{port}"
    finally:
        process.kill()
        process.wait()


@contextmanager
def running_gcs(folder, address=_LOOPBACK):
    (port,) = free_ports(1)
    command = ["fake-gcs-server", "-scheme=http", "-backend=memory", "-log-level=error"]
    command += [f"-host={address}", f"-port={port}", f"-external-url=http://{address}:{port}"]
    with _running(command, folder, address, port) as endpoint:
        yield Gcs(endpoint)


@contextmanager
def running_azurite(folder, address=_LOOPBACK):
    (port,) = free_ports(1)
    command = ["azurite-blob", "--disableTelemetry", "--inMemoryPersistence", "--silent"]
    command += ["--skipApiVersionCheck", "--blobHost", address, "--blobPort", str(port)]
    with _running(command, folder, address, port, AZURITE_ACCOUNTS=f"{ACCOUNT}:{KEY}") as endpoint:
        yield Azurite(endpoint)


def use(monkeypatch, variables):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)


def _folder(request, running):
    """Every conftest that imports the fixtures shares one server."""
    servers = request.config.stash.setdefault(_RUNNING, {})
    if running not in servers:
        stack = ExitStack()
        request.config.add_cleanup(stack.close)
        folder = request.getfixturevalue("tmp_path_factory").mktemp("cloud")
        servers[running] = stack.enter_context(running(folder))
    use(request.getfixturevalue("monkeypatch"), servers[running].environment())
    return CloudFolder(servers[running])


@pytest.fixture
def gcs(request):
    """An empty folder, with the environment set up to reach it."""
    return _folder(request, running_gcs)


@pytest.fixture
def azure(request):
    return _folder(request, running_azurite)
