"""How gRPC is set up between the master and workers, and among workers.

Messages are msgspec structures sent as MessagePack, so there are no stubs to generate.
"""

import hmac
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import grpc

from mapreduce.protocol.control import PROTOCOL_VERSION

MASTER_SERVICE = "mapreduce.Master"
WORKER_SERVICE = "mapreduce.Worker"
MASTER_TLS_NAME = "master.mapreduce"
JOB_KEY, SECRET_KEY, VERSION_KEY = "mapreduce-job", "mapreduce-secret", "mapreduce-protocol"
MAX_MESSAGE_BYTES = 64 * 2**20

_OPTIONS: list[tuple[str, Any]] = [
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
    ("grpc.keepalive_time_ms", 5000),
    ("grpc.http2.ping_timeout_ms", 20_000),
    ("grpc.http2.max_pings_without_data", 0),
]
_CLIENT_OPTIONS: list[tuple[str, Any]] = [
    ("grpc.enable_http_proxy", 0),
    ("grpc.enable_retries", 0),
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
]
_SERVER_OPTIONS: list[tuple[str, Any]] = [
    ("grpc.so_reuseport", 0),
    ("grpc.http2.min_ping_interval_without_data_ms", 1000),
]

GrpcContext = grpc.aio.ServicerContext[bytes, bytes]
Methods = dict[str, Any]


@dataclass(frozen=True)
class TlsIdentity:
    ca: bytes
    certificate: bytes
    key: bytes

    @classmethod
    def read(cls, folder: str | Path) -> "TlsIdentity":
        return cls(*(Path(folder, name).read_bytes() for name in ("ca.crt", "tls.crt", "tls.key")))


def job_tls_name(uid: str) -> str:
    return f"{uid}.job.mapreduce"


def host_and_port(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def dial(address: str, tls: TlsIdentity | None, expected_name: str) -> grpc.aio.Channel:
    options = _OPTIONS + _CLIENT_OPTIONS
    if tls is None:
        return grpc.aio.insecure_channel(address, options)
    credentials = grpc.ssl_channel_credentials(tls.ca, tls.key, tls.certificate)
    options.append(("grpc.ssl_target_name_override", expected_name))
    return grpc.aio.secure_channel(address, credentials, options)


def method(channel: grpc.aio.Channel, kind: str, service: str, name: str) -> Any:
    """A method that takes and gives bytes. `kind` is, for one, `unary_stream`."""
    return getattr(channel, kind)(f"/{service}/{name}")


async def serve(
    address: str, tls: TlsIdentity | None, service: str, methods: Methods
) -> tuple[grpc.aio.Server, int]:
    handler = grpc.method_handlers_generic_handler(service, methods)
    server = grpc.aio.server(handlers=[handler], options=_OPTIONS + _SERVER_OPTIONS)
    if tls is None:
        port = server.add_insecure_port(address)
    else:
        credentials = grpc.ssl_server_credentials(
            [(tls.key, tls.certificate)], tls.ca, require_client_auth=True
        )
        port = server.add_secure_port(address, credentials)
    await server.start()
    return server, port


def request_metadata(uid: str, secret: str) -> tuple[tuple[str, str], ...]:
    return (JOB_KEY, uid), (SECRET_KEY, secret), (VERSION_KEY, str(PROTOCOL_VERSION))


def metadata_value(context: GrpcContext, key: str) -> str:
    return next((str(v) for k, v in context.invocation_metadata() or () if k == key), "")


async def require_job(context: GrpcContext, uid: str, secret: str, *, tls: bool) -> None:
    """End the call unless it has this job's secret and, under TLS, its certificate."""
    has_secret = hmac.compare_digest(metadata_value(context, SECRET_KEY).encode(), secret.encode())
    has_name = not tls or job_tls_name(uid).encode() in (context.peer_identities() or ())
    if not (has_secret and has_name):
        await context.abort(grpc.StatusCode.PERMISSION_DENIED, "the caller is not of this job")
