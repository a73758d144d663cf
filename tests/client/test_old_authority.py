"""Older clusters have certificates that kubectl accepts, and by default Python 3.13 does not."""

import json
import ssl
import threading
from http.server import HTTPServer, SimpleHTTPRequestHandler
from types import SimpleNamespace

import pytest
import urllib3

from mapreduce_operator.client.cluster.connection import ClusterError, Connection
from mapreduce_operator.kube.apiserver.objects import Resource
from mapreduce_operator.kube.certificates import Authority


@pytest.fixture
def call(tmp_path, monkeypatch):
    """Fetches a file over TLS, from a server whose certificates have no key identifiers."""
    # urllib3 chooses its strictness by the version.
    as_3_13 = SimpleNamespace(
        version_info=(3, 13), implementation=urllib3.util.ssl_.sys.implementation
    )
    monkeypatch.setattr(urllib3.util.ssl_, "sys", as_3_13)
    monkeypatch.chdir(tmp_path)
    identity = Authority.generate().issue("kubernetes")
    (tmp_path / "api").mkdir()
    (tmp_path / "api" / "v1").write_text('{"kind": "Answer"}')
    (tmp_path / "own.crt").write_bytes(identity.ca)
    (tmp_path / "other.crt").write_bytes(Authority.generate().certificate)
    (tmp_path / "server.pem").write_bytes(identity.certificate + identity.key)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain("server.pem")

    def fetch(settings):
        cluster = {"server": f"https://127.0.0.1:{server.server_port}"} | settings
        config = {
            "clusters": [{"name": "old", "cluster": cluster}],
            "contexts": [{"name": "old", "context": {"cluster": "old"}}],
        }
        (tmp_path / "config").write_text(json.dumps(config))
        return Connection(tmp_path / "config", "old").call("GET", Resource("", ""))

    with HTTPServer(("127.0.0.1", 0), SimpleHTTPRequestHandler) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield fetch
        server.shutdown()


def test_an_older_cluster_is_trusted(call):
    assert call({"certificate-authority": "own.crt", "tls-server-name": "kubernetes"})["kind"]


@pytest.mark.parametrize(
    "settings",
    [
        {"certificate-authority": "other.crt", "tls-server-name": "kubernetes"},
        {"certificate-authority": "own.crt", "tls-server-name": "another"},
        {"certificate-authority": "own.crt"},
        {"tls-server-name": "kubernetes"},
    ],
)
def test_another_authority_or_name_is_not(call, settings):
    with pytest.raises(ClusterError, match=r"(?i)certificate|hostname"):
        call(settings)


@pytest.mark.filterwarnings("ignore::urllib3.exceptions.InsecureRequestWarning")
def test_the_kubeconfig_can_turn_the_checks_off(call):
    assert call({"insecure-skip-tls-verify": True})["kind"]
