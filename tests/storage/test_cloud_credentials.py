"""The libraries' own searches for credentials would ask a metadata address, so none is run."""

from datetime import UTC, datetime, timedelta

import pytest
from azure.core.exceptions import ClientAuthenticationError
from azure.storage.blob import generate_container_sas
from google.auth.exceptions import DefaultCredentialsError
from google.oauth2.credentials import Credentials

from mapreduce.errors import InfrastructureError, JobError
from mapreduce.storage.cloud import azure_store, gcs_store
from tests.output.jobs import Job
from tests.support.clouds import ACCOUNT, BUCKET, KEY, use
from tests.support.web import Answer, forwarding_to, serving

_AZURE_VARIABLES = ("CONNECTION_STRING", "ACCOUNT", "ACCOUNT_NAME", "ACCOUNT_KEY", "KEY")


class WorkloadIdentity:
    def get_token(self, *_, **__):
        raise ClientAuthenticationError("no token today")


@pytest.fixture
def google_finds(gcs, monkeypatch):
    """Sets what `google.auth.default` gives, and returns a server in front of the emulator."""

    def finds(credentials):
        def default(**_):
            if credentials is None:
                raise DefaultCredentialsError("none")
            return credentials, None

        monkeypatch.setattr("google.auth.default", default)
        monkeypatch.setenv("API_ENDPOINT_OVERRIDE", proxy.url)
        monkeypatch.delenv("STORAGE_EMULATOR_HOST")
        monkeypatch.delenv("GOOGLE_APPLICATION_CREDENTIALS", raising=False)
        gcs_store._client.cache_clear()
        assert gcs_store.client()[0].api_endpoint == proxy.url
        return proxy

    with serving(forwarding_to(gcs.server.endpoint)) as proxy:
        yield finds
    gcs_store._client.cache_clear()


def test_googles_default_credentials_are_sent(storage, gcs, google_finds):
    proxy = google_finds(Credentials("token"))
    assert storage.list(gcs.path) == []
    assert {request.headers["Authorization"] for request in proxy.requests} == {"Bearer token"}


def test_with_no_credentials_only_a_public_bucket_is_read(storage, gcs, google_finds):
    gcs.write({"a": b"1"})
    proxy = google_finds(None)
    assert len(storage.list(gcs.path)) == 1
    proxy.intercept = lambda *_: Answer(401)
    with pytest.raises(JobError, match="no credentials: set GOOGLE_APPLICATION_CREDENTIALS"):
        storage.list(gcs.path)


@pytest.fixture
def azure_client(storage, monkeypatch):
    """Makes a client, which sends nothing until it is used."""
    monkeypatch.setattr("azure.identity.DefaultAzureCredential", WorkloadIdentity)
    for name in (*_AZURE_VARIABLES, "SAS_TOKEN"):
        monkeypatch.delenv(f"AZURE_STORAGE_{name}", raising=False)
    azure_store._client.cache_clear()

    def make(path, **settings):
        use(monkeypatch, {f"AZURE_STORAGE_{name}": value for name, value in settings.items()})
        return storage.locate(path)[0].container

    return make


def test_azures_usual_places(azure_client, storage):
    with pytest.raises(JobError, match="set AZURE_STORAGE_ACCOUNT_NAME"):
        azure_client("az://box")
    client = azure_client("az://box", ACCOUNT_NAME="mine")
    assert client.url == "https://mine.blob.core.windows.net/box"
    assert isinstance(client.credential, WorkloadIdentity)
    assert azure_client("az://box", SAS_TOKEN="sv=1&sig=secret").url.endswith("sig=secret")
    mine, theirs = (f"abfss://box@{name}.dfs.core.windows.net" for name in ("mine", "theirs"))
    assert azure_client(mine, ACCOUNT_KEY=KEY).credential.account_key == KEY
    client = azure_client(theirs)
    assert client.url == "https://theirs.blob.core.windows.net/box"
    assert isinstance(client.credential, WorkloadIdentity)
    assert storage.overlaps(f"{mine}/in", "az://box/in/out")
    assert not storage.overlaps(f"{theirs}/in", "az://box/in/out")


def test_a_token_that_cannot_be_had_costs_no_attempt(storage):
    error = ClientAuthenticationError("no token today")
    explained = storage.locate("az://box")[0].explain(error, "read", "cannot read az://box")
    assert type(explained) is InfrastructureError


def test_abfss_names_the_same_files(storage, azure):
    azure.write({"a": b"1"})
    path = f"abfss://{BUCKET}@{ACCOUNT}.dfs.core.windows.net/{azure.prefix}"
    assert [file.path for file in storage.list(path)] == [f"{path}/a"]


def test_the_folders_of_a_hierarchical_namespace_are_not_files(storage, azure):
    folder = {"hdi_isfolder": "true"}
    azure.server.container.upload_blob(f"{azure.prefix}/day", b"", metadata=folder)
    azure.write({"day/a": b"1"})
    for path in (azure.path, f"{azure.path}/day"):
        assert [file.path for file in storage.list(path)] == [f"{azure.path}/day/a"]
    store, path = storage.locate(azure.path)
    assert store.names(path) == ["day"]
    store.remove(path, ["day"])
    assert azure.read() == {}


@pytest.mark.parametrize("rights", ["rl", "rwdl"])
def test_a_signature_commits_only_if_it_may_write(azure, tmp_path, monkeypatch, rights):
    expiry = datetime.now(UTC) + timedelta(hours=1)
    token = generate_container_sas(ACCOUNT, BUCKET, KEY, permission=rights, expiry=expiry)
    use(monkeypatch, azure.server.environment(credential=f"SharedAccessSignature={token}"))
    if "w" in rights:
        assert Job(azure, tmp_path).run([("a", 1)]) == {"part-00000": b"a\t1\n"}
        return
    with pytest.raises(JobError, match=f"cannot write {azure.path}/.*Contributor") as refusal:
        Job(azure, tmp_path).take_output()
    assert "sig=" not in str(refusal.value)
