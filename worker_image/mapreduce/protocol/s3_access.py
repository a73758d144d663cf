"""How a worker reaches an S3 path that has settings of its own."""

from collections.abc import Mapping

from msgspec import Struct

from mapreduce.spec import JobSpec
from mapreduce.spec.s3 import S3


class S3Access(Struct, frozen=True, omit_defaults=True):
    endpoint: str | None = None
    region: str | None = None
    anonymous: bool | None = None
    requester_pays: bool | None = None
    secret: str = ""
    secret_folder: str = ""
    """Where the Secret is mounted. Empty on one machine, where a profile stands in for it."""


def s3_accesses(spec: JobSpec, secret_folders: Mapping[str, str]) -> dict[str, S3Access | None]:
    """By how their paths start. None stands for the workers' own settings."""

    def access(own: S3) -> S3Access:
        secret = own.secret or ""
        folder = secret_folders.get(secret, "")
        return S3Access(own.endpoint, own.region, own.anonymous, own.requester_pays, secret, folder)

    return {start: access(own) if own else None for start, own in spec.s3_settings().items()}


def access_to(path: str, accesses: Mapping[str, S3Access | None]) -> S3Access | None:
    """That of the manifest's path which comes closest to this one."""
    starts = [start for start in accesses if f"{path}/".startswith(start)]
    return accesses[max(starts, key=len)] if starts else None
