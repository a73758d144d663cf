"""A repository on the Hugging Face Hub. Every file's version is one commit.

This needs three of the Hub's URLs. Its own library would tie each job to one version of it.
"""

import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from posixpath import dirname
from threading import Lock
from typing import Any
from urllib.parse import quote, unquote

import requests

from mapreduce.errors import JobError
from mapreduce.protocol.plan import InputFile
from mapreduce.storage.object_store import key_of
from mapreduce.storage.retrying import retrying
from mapreduce.storage.store import FileInfo, Store
from mapreduce.storage.web.http_store import HttpStore, explaining_errors


def _token() -> str:
    """Or else the one that `hf auth login` stored."""
    home = Path(os.environ.get("HF_HOME") or os.path.expanduser("~/.cache/huggingface"))
    with suppress(OSError):
        return (os.environ.get("HF_TOKEN") or (home / "token").read_text()).strip()
    return ""


class HubStore(HttpStore):
    needed = (
        "The repository may not exist. If it is private or gated, HF_TOKEN must be allowed to "
        "read it"
    )

    def __init__(self, authority: str) -> None:
        super().__init__(f"hf://{authority}")
        self._repository, _, revision = authority.partition("@")
        self._revision = quote(unquote(revision or "main"), safe="")
        self._endpoint = (os.environ.get("HF_ENDPOINT") or "https://huggingface.co").rstrip("/")
        kind = "" if authority.startswith("datasets/") else "models/"
        self._api = f"{self._endpoint}/api/{kind}{self._repository}"
        self._folders: dict[str, dict[str, FileInfo]] = {}
        self._listing = Lock()

    def headers(self, url: str) -> dict[str, str]:
        token = _token() if url.startswith(f"{self._endpoint}/") else ""
        if not (token.isascii() and token.isprintable()):
            raise JobError("HF_TOKEN holds characters that no token has")
        return {"Authorization": f"Bearer {token}"} if token else {}

    def url(self, path: str, planned: InputFile) -> str:
        return f"{self._endpoint}/{self._repository}/resolve/{planned.version}{quote(path)}"

    def is_planned(self, response: requests.Response, planned: InputFile) -> bool:
        return True

    def _page(self, url: str) -> tuple[Any, str]:
        with explaining_errors(self.prefix), self.ask(url, self.prefix) as response:
            return response.json(), response.links.get("next", {}).get("url", "")

    @cached_property
    def _pinned_revision(self) -> str:
        try:
            found = retrying(partial(self._page, f"{self._api}/revision/{self._revision}"))[0]
        except FileNotFoundError as error:
            raise JobError(f"{error}. There is no such repository or revision") from None
        return str(found["sha"])

    def objects(self, prefix: str, *, shallow: bool = False) -> Iterator[FileInfo]:
        folder = quote(f"/{dirname(prefix)}".rstrip("/"))
        url = (
            f"{self._api}/tree/{self._pinned_revision}{folder}?recursive={str(not shallow).lower()}"
        )
        is_first = True
        while url:
            try:
                items, url = retrying(partial(self._page, url))
            except FileNotFoundError as error:
                if is_first:
                    return
                raise JobError(str(error)) from None
            is_first = False
            for item in items:
                if item["type"] == "file" and item["path"].startswith(prefix):
                    yield FileInfo(item["path"], item["size"], self._pinned_revision)

    def stat(self, path: str) -> FileInfo | None:
        folder = key_of(path[: path.rfind("/") + 1])
        with self._listing:
            if folder not in self._folders:
                self._folders[folder] = {e.path: e for e in self.objects(folder, shallow=True)}
        found = self._folders[folder].get(key_of(path))
        return found._replace(path=path) if found else None

    find = Store.find
