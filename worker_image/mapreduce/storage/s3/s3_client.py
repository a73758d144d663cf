"""The boto3 client, and what its errors mean for a job."""

import hashlib
import io
import os
from base64 import b64encode
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from email.utils import parsedate_to_datetime
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import boto3
import botocore.session
from botocore import UNSIGNED, exceptions
from botocore.awsrequest import AWSRequest
from botocore.config import Config
from botocore.credentials import Credentials
from botocore.utils import parse_timestamp

from mapreduce.errors import InfrastructureError, JobError
from mapreduce.protocol.s3_access import S3Access
from mapreduce.storage.object_store import PARALLEL_READS, DeniedError
from mapreduce.storage.store import VersionError

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client

_SECRET_KEYS = (
    "AWS_ACCESS_KEY_ID",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "AWS_ENDPOINT_URL",
    "AWS_REGION",
    "AWS_DEFAULT_REGION",
)
_RIGHTS = {
    "list": "s3:ListBucket, and s3.requesterPays if the bucket asks for that",
    "read": "s3:GetObject, and s3.requesterPays if the bucket asks for that",
    "write": "s3:PutObject",
    "remove": "s3:DeleteObject",
    "check": "s3:GetObject and s3:ListMultipartUploadParts",
    "abort the upload to": "s3:AbortMultipartUpload",
}
_SMALL_BODY = 64 * 1024
_UNSIGNED = "MapReduceUnsigned"
_NO_CREDENTIALS = (
    "The request had no credentials: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY in "
    "workers.env, or give the workers a service account that has a role"
)
_MISSING = ("404", "NoSuchKey", "NoSuchUpload")
_PASSING_STATUSES = (408, 409, 429)
_PASSING_CODES = (
    "RequestTimeout",
    "ExpiredToken",
    "TokenRefreshRequired",
    "400",  # The answer to a HEAD has no body, so this is all that it says of an expired token.
    "IncompleteBody",
    "BadDigest",
    "InvalidPart",
)
_MISCONFIGURED = (
    exceptions.ParamValidationError,
    exceptions.PartialCredentialsError,
    exceptions.ProfileNotFound,
    exceptions.InvalidRegionError,
)


def md5(data: bytes) -> str:
    """A bucket with Object Lock wants a checksum on each write, and every store knows this one."""
    return b64encode(hashlib.md5(data, usedforsecurity=False).digest()).decode()


def client(access: S3Access | None = None) -> "S3Client":
    """One for each process, since making one takes longer than a small task."""
    settings = frozenset((name, os.environ[name]) for name in os.environ if name.startswith("AWS_"))
    try:
        access = access or S3Access()
        made, credentials = _client(os.getpid(), settings, access, _secret(access))
        # Refreshed here, where a failure cannot be taken for S3's answer to a request.
        if credentials:
            credentials.get_frozen_credentials()
    except (ValueError, *_MISCONFIGURED) as error:
        raise JobError(f"the settings for S3 are wrong: {error}") from None
    except (exceptions.ClientError, exceptions.BotoCoreError, RuntimeError) as error:
        _client.cache_clear()  # boto3 remembers a failure for a while.
        raise InfrastructureError(f"cannot get credentials for S3: {error}") from None
    return made


def _secret(access: S3Access) -> frozenset[tuple[str, str]]:
    """Read each time, since the kubelet brings a mounted Secret up to date."""
    files = [Path(access.secret_folder, key) for key in _SECRET_KEYS if access.secret_folder]
    return frozenset((file.name, file.read_text().strip()) for file in files if file.exists())


def _session(access: S3Access, secret: dict[str, str]) -> boto3.Session:
    core = botocore.session.get_session()
    core.get_component("response_parser_factory").set_parser_defaults(timestamp_parser=_parse_time)
    # By default one slow answer from a node's metadata service means that there are no credentials.
    if "AWS_METADATA_SERVICE_NUM_ATTEMPTS" not in os.environ:
        core.set_config_variable("metadata_service_num_attempts", 3)
    if access.secret_folder:
        for key in _SECRET_KEYS[:2]:
            if not secret.get(key):
                raise ValueError(f"the Secret {access.secret} lacks the key {key}")
        core.set_credentials(*(secret.get(key) for key in _SECRET_KEYS[:3]))  # type: ignore[arg-type]
    elif access.secret:
        if access.secret not in core.available_profiles:
            raise ValueError(
                f"on this machine the profile {access.secret} stands in for the Secret of that "
                "name, and ~/.aws has no such profile"
            )
        return boto3.Session(profile_name=access.secret)
    return boto3.Session(botocore_session=core)


def _parse_time(value: Any) -> datetime:
    """boto3's way takes half the time of a listing, and a tenth of that of a small read."""
    with suppress(ValueError, TypeError):
        return datetime.fromisoformat(value) if value[-1:] == "Z" else parsedate_to_datetime(value)
    return parse_timestamp(value)


def _agree_to_pay(request: AWSRequest, **_: object) -> None:
    del request.headers["x-amz-request-payer"]
    request.headers["x-amz-request-payer"] = "requester"


@lru_cache(maxsize=64)
def _client(
    _process: int,
    _settings: frozenset[tuple[str, str]],
    access: S3Access,
    secret_items: frozenset[tuple[str, str]],
) -> tuple["S3Client", Credentials | None]:
    secret = dict(secret_items)
    session = _session(access, secret)
    credentials = None if access.anonymous else session.get_credentials()
    config = Config(  # type: ignore[call-arg]
        retries={"mode": "standard"},
        connect_timeout=10,
        read_timeout=60,
        max_pool_connections=PARALLEL_READS,
        # Many stores other than Amazon's refuse the newer checksums.
        request_checksum_calculation="when_required",
        response_checksum_validation="when_required",
        # With no credentials, a public bucket can still be read.
        signature_version=None if credentials else UNSIGNED,
        # `AWS_ENDPOINT_URL` goes with the workers' own credentials, and not with a Secret's.
        ignore_configured_endpoint_urls=bool(access.secret or access.anonymous),
    )
    profile = session._session.get_scoped_config() if access.secret and not secret else {}
    endpoint = access.endpoint or secret.get("AWS_ENDPOINT_URL") or profile.get("endpoint_url")
    region = access.region or secret.get("AWS_REGION") or secret.get("AWS_DEFAULT_REGION")
    made = session.client("s3", region, endpoint_url=endpoint, config=config)
    if access.requester_pays:
        made.meta.events.register("before-sign.s3", _agree_to_pay)
    if not credentials:
        made.meta.events.register("after-call.s3", _note_unsigned)
    made.meta.events.register("before-sign.s3", _send_small_body_at_once)
    return made, credentials


def _send_small_body_at_once(request: AWSRequest, **_: object) -> None:
    """Asking first takes a round trip. A large body still asks, or a refusal could be missed."""
    if isinstance(request.data, io.BytesIO) and len(request.data.getvalue()) <= _SMALL_BODY:
        del request.headers["Expect"]


def _note_unsigned(parsed: dict[str, object], **_: object) -> None:
    parsed[_UNSIGNED] = True


@contextmanager
def explaining_errors(verb: str, name: str) -> Iterator[None]:
    """Turns boto3's errors into ours. It has already retried those that may pass."""
    failed = f"cannot {verb} {name}"
    try:
        yield
    except exceptions.ClientError as error:
        details = error.response.get("Error", {})
        code = details.get("Code", "")
        status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 500)
        message = f"{failed}: {details.get('Message', '')} ({code})"
        if code in _MISSING:
            raise FileNotFoundError(message) from None
        if status == 412:
            raise VersionError(message) from None
        if status in _PASSING_STATUSES or code in _PASSING_CODES or 501 != status >= 500:
            raise InfrastructureError(message) from None
        if status == 403:
            needed = f"The credentials need {_RIGHTS[verb]}"
            raise DeniedError(
                f"{message}. {_NO_CREDENTIALS if _UNSIGNED in error.response else needed}"
            ) from None
        raise JobError(message) from None
    except _MISCONFIGURED as error:
        raise JobError(f"{failed}: {error}") from None
    except exceptions.BotoCoreError as error:
        raise InfrastructureError(f"{failed}: {error}") from None
