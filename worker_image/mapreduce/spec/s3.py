"""The settings of one input, or of the output, on S3."""

from typing import Self

from pydantic import Field, model_validator

from mapreduce.spec.base import Model, rules

_NOT_BOTH = "set secret or anonymous, not both"
_OWN_CREDENTIALS = (
    "endpoint needs secret or anonymous: the workers' own credentials stay with theirs"
)
_SIGNED = "requesterPays needs credentials, so it does not go with anonymous"
_IS_ANONYMOUS = "(has(self.anonymous) && self.anonymous)"


class S3(Model):
    """How to reach an `s3://` path, in place of the workers' own settings."""

    model_config = rules(
        (f"!(has(self.secret) && {_IS_ANONYMOUS})", _NOT_BOTH),
        (f"!has(self.endpoint) || has(self.secret) || {_IS_ANONYMOUS}", _OWN_CREDENTIALS),
        (f"!(has(self.requesterPays) && self.requesterPays && {_IS_ANONYMOUS})", _SIGNED),
    )

    secret: str | None = Field(None, max_length=253, pattern=r"^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$")
    """A Secret with `AWS_ACCESS_KEY_ID` and `AWS_SECRET_ACCESS_KEY`. On one machine, the profile
    of this name."""
    anonymous: bool | None = None
    """Send no credentials, as a public bucket allows."""
    endpoint: str | None = Field(None, max_length=253, pattern=r"^https?://[^@?]+$")
    """The store's URL. By default the Secret's `AWS_ENDPOINT_URL`, and otherwise Amazon's."""
    region: str | None = Field(None, min_length=1, max_length=63)
    """By default the Secret's `AWS_REGION`, and otherwise the workers'."""
    requester_pays: bool | None = None
    """Agree to pay for the requests and the transfer, where the bucket's owner asks for that."""

    @model_validator(mode="after")
    def _options_apply(self) -> Self:
        if self.secret and self.anonymous:
            raise ValueError(_NOT_BOTH)
        if self.endpoint and not (self.secret or self.anonymous):
            raise ValueError(_OWN_CREDENTIALS)
        if self.requester_pays and self.anonymous:
            raise ValueError(_SIGNED)
        return self
