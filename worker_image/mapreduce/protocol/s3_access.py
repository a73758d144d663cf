"""How a worker reaches an S3 path that has settings of its own."""

from msgspec import Struct


class S3Access(Struct, frozen=True, omit_defaults=True):
    endpoint: str | None = None
    region: str | None = None
    anonymous: bool | None = None
    requester_pays: bool | None = None
    secret: str = ""
    secret_folder: str = ""
    """Where the Secret is mounted. Empty on one machine, where a profile stands in for it."""
