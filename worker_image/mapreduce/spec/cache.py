"""Where a job keeps finished work for later runs."""

from pydantic import Field

from mapreduce.spec.base import Duration, Model, PathText
from mapreduce.spec.s3 import S3


class Cache(Model):
    """Finished work that later runs reuse, for as long as what made it has not changed."""

    path: PathText
    """A folder in any store that can hold output. Jobs may share it."""
    version: str | None = Field(None, max_length=253)
    """Change this when something changes that the cache cannot see, such as a service."""
    keep_for: Duration = "30d"
    """Entries that no run has used for this long are removed."""
    s3: S3 | None = None
    """How to reach an `s3://` path, in place of the workers' own settings."""
