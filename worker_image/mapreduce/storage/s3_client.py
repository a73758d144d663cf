"""The boto3 client, and what its errors mean for a job."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import TYPE_CHECKING

import boto3
from botocore import exceptions
from botocore.config import Config

from mapreduce.errors import InfrastructureError, JobError
from mapreduce.storage.store import VersionError

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client

PARALLEL_REQUESTS = 16

_MISSING = ("404", "NoSuchKey", "NoSuchUpload")
_PASSING_STATUSES = (408, 409, 429)
_PASSING_CODES = ("RequestTimeout", "ExpiredToken", "IncompleteBody", "BadDigest", "InvalidPart")
_MISCONFIGURED = (
    exceptions.ParamValidationError,
    exceptions.PartialCredentialsError,
    exceptions.ProfileNotFound,
    exceptions.InvalidRegionError,
)


class DeniedError(JobError):
    """The credentials do not allow a request."""


def client() -> "S3Client":
    """One for each process, since making one takes longer than a small task."""
    settings = frozenset(item for item in os.environ.items() if item[0].startswith("AWS_"))
    return _client(os.getpid(), settings)


@lru_cache(maxsize=1)
def _client(_process: int, _settings: frozenset[tuple[str, str]]) -> "S3Client":
    config = Config(
        retries={"mode": "standard"},
        connect_timeout=10,
        read_timeout=60,
        max_pool_connections=PARALLEL_REQUESTS,
        # Many stores other than Amazon's refuse the newer checksums.
        request_checksum_calculation="when_required",
        response_checksum_validation="when_required",
    )
    try:
        return boto3.Session().client("s3", config=config)
    except (ValueError, *_MISCONFIGURED) as error:
        raise JobError(f"the settings for S3 are wrong: {error}") from None


@contextmanager
def naming(verb: str, name: str) -> Iterator[None]:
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
