"""The paths of a manifest: parameters in them, and which store each one names."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

SCHEMES = ("pvc", "node", "s3", "hdfs", "code", "step")


def expand_params(text: str, params: Mapping[str, str]) -> str:
    def replacement(match: re.Match[str]) -> str:
        name = match[1]
        if name is None:
            return "$"
        if name not in params:
            raise ValueError(f"$({name}) is not in params")
        return params[name]

    return re.sub(r"\$\$|\$\(([^)]*)\)", replacement, text)


@dataclass(frozen=True)
class Location:
    """A path taken apart. It is not a URL: `?`, `#` and `%` are ordinary characters."""

    scheme: str
    """One of `SCHEMES`, or empty for a plain path."""
    authority: str
    """The claim, bucket, name service or step."""
    path: str

    @classmethod
    def parse(cls, text: str) -> "Location":
        match = re.match(r"([A-Za-z][A-Za-z0-9+.-]*)://([^/]*)(.*)", text, re.DOTALL)
        if not match:
            return cls("", "", text)
        scheme, authority, path = match.groups()
        if scheme not in SCHEMES:
            known = ", ".join(f"{name}://" for name in SCHEMES)
            raise ValueError(f"{scheme}:// is not supported; use {known} or a plain path")
        if scheme == "node" and (authority or not path):
            raise ValueError(f"{text} needs three slashes and a folder, as in node:///data")
        if scheme == "code" and (authority or not path):
            raise ValueError(f"{text} needs three slashes and a key, as in code:///cities.csv")
        if scheme in ("pvc", "s3", "step") and not authority:
            raise ValueError(f"{text} lacks a name after {scheme}://")
        if scheme == "step" and path:
            raise ValueError(f"{text} must be only a step's name, as in step://{authority}")
        if ".." in path.split("/"):
            raise ValueError(f"{text} may not contain '..'")
        return cls(scheme, authority, path)

    def __str__(self) -> str:
        return f"{self.scheme}://{self.authority}{self.path}" if self.scheme else self.path
