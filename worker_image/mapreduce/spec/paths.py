"""The paths of a manifest: parameters in them, and which store each one names."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

WEB_SCHEMES = ("https", "http")
INPUT_SCHEMES = ("node", *WEB_SCHEMES, "hf", "code", "step")
"""Those that cannot be written to."""
SCHEMES = ("pvc", "s3", "gs", "az", "abfss", "hdfs", *INPUT_SCHEMES)

_REPOSITORY = re.compile(
    r"((?:datasets/|(?!datasets/))[\w.-]+/[\w.-]+(?:@[^/]+)?)(/.*)?", re.DOTALL
)
# The host is sent credentials, so it has to be Azure's.
_AZURE_ACCOUNT = re.compile(
    r"[^@]+@[a-z0-9]+\.(dfs|blob)\.core\.(windows\.net|usgovcloudapi\.net|chinacloudapi\.cn)"
)


def without_queries(text: str) -> str:
    """For messages, since a URL's query may be a signature."""
    return re.sub(r"(/[^\s?]*)\?[^\s'\"]+", r"\1", text)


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
    """A path taken apart. Except on the web, `?`, `#` and `%` are ordinary characters."""

    scheme: str
    """One of `SCHEMES`, or empty for a plain path."""
    authority: str
    """The claim, bucket, host, repository, name service or step."""
    path: str
    query: str = field(default="", repr=False)
    """A URL's, with its `?`. It may be a signature, so `str` leaves it out."""

    @classmethod
    def parse(cls, text: str) -> "Location":
        match = re.match(r"([A-Za-z][A-Za-z0-9+.-]*)://([^/]*)(.*)", text, re.DOTALL)
        if not match:
            return cls("", "", text)
        scheme, authority, path = match.groups()
        if scheme not in SCHEMES:
            known = ", ".join(f"{name}://" for name in SCHEMES)
            raise ValueError(f"{scheme}:// is not supported; use {known} or a plain path")
        query = ""
        if scheme in WEB_SCHEMES:
            text, mark, query = text.partition("#")[0].partition("?")
            authority, slash, path = text.removeprefix(f"{scheme}://").partition("/")
            path, query = slash + path, mark + query
            if "@" in authority:
                raise ValueError("a URL may not hold a user or a password: use a signed URL")
        if scheme == "hf":
            if not (match := _REPOSITORY.fullmatch(authority + path)):
                raise ValueError(f"{text} must start hf://OWNER/MODEL or hf://datasets/OWNER/NAME")
            authority, path = match[1], match[2] or ""
        is_azure = scheme == "abfss" or (scheme == "az" and "@" in authority)
        if is_azure and not _AZURE_ACCOUNT.fullmatch(authority):
            raise ValueError(f"{text} must start {scheme}://CONTAINER@ACCOUNT.dfs.core.windows.net")
        if scheme == "node" and (authority or not path):
            raise ValueError(f"{text} needs three slashes and a folder, as in node:///data")
        if scheme == "code" and (authority or not path):
            raise ValueError(f"{text} needs three slashes and a key, as in code:///cities.csv")
        if scheme not in ("node", "code", "hdfs") and not authority:
            raise ValueError(f"{text} lacks a name after {scheme}://")
        if scheme == "step" and path:
            raise ValueError(f"{text} must be only a step's name, as in step://{authority}")
        if ".." in path.split("/"):
            raise ValueError(f"{text} may not contain '..'")
        return cls(scheme, authority, path, query)

    def __str__(self) -> str:
        return f"{self.scheme}://{self.authority}{self.path}" if self.scheme else self.path
