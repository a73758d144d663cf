"""The boto3 client, and what its errors mean for a job."""

import hashlib
import os
from base64 import b64encode
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import TYPE_CHECKING

import boto3
import botocore.session
from botocore import exceptions
from botocore.config import Config
from botocore.credentials import Credentials

from mapreduce.errors import InfrastructureError, JobError
from mapreduce.storage.store import VersionError

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client

PARALLEL_REQUESTS = 16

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


class DeniedError(JobError):
    """The credentials do not allow a request."""


def md5(data: bytes) -> str:
    """A bucket with Object Lock wants a checksum on each write, and every store knows this one."""
    return b64encode(hashlib.md5(data, usedforsecurity=False).digest()).decode()


def client() -> "S3Client":
    """One for each process, since making one takes longer than a small task."""
    settings = frozenset(item for item in os.environ.items() if item[0].startswith("AWS_"))
    try:
        made, credentials = _client(os.getpid(), settings)
        # Refreshed here, where a failure cannot be taken for S3's answer to a request.
        if credentials:
            credentials.get_frozen_credentials()
    except (ValueError, *_MISCONFIGURED) as error:
        raise JobError(f"the settings for S3 are wrong: {error}") from None
    except (exceptions.ClientError, exceptions.BotoCoreError, RuntimeError) as error:
        _client.cache_clear()  # boto3 remembers a failure for a while.
        raise InfrastructureError(f"cannot get credentials for S3: {error}") from None
    return made


@lru_cache(maxsize=1)
def _client(
    _process: int, _settings: frozenset[tuple[str, str]]
) -> tuple["S3Client", Credentials | None]:
    config = Config(
        retries={"mode": "standard"},
        connect_timeout=10,
        read_timeout=60,
        max_pool_connections=PARALLEL_REQUESTS,
        # Many stores other than Amazon's refuse the newer checksums.
        request_checksum_calculation="when_required",
        response_checksum_validation="when_required",
    )
    core = botocore.session.get_session()
    # By default one slow answer from a node's metadata service means that there are no credentials.
    if "AWS_METADATA_SERVICE_NUM_ATTEMPTS" not in os.environ:
        core.set_config_variable("metadata_service_num_attempts", 3)
    session = boto3.Session(botocore_session=core)
    return session.client("s3", config=config), session.get_credentials()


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
        raise (DeniedError if status == 403 else JobError)(message) from None
    except exceptions.NoCredentialsError:
        raise JobError(
            f"{failed}: there are no credentials. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY "
            "in workers.env, or give the workers a service account that has a role"
        ) from None
    except _MISCONFIGURED as error:
        raise JobError(f"{failed}: {error}") from None
    except exceptions.BotoCoreError as error:
        raise InfrastructureError(f"{failed}: {error}") from None
