"""Loopback web servers: for files, for the Hugging Face Hub's API, and in front of an emulator."""

import hashlib
import http.client
import json
import threading
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from posixpath import dirname
from urllib.parse import parse_qs, unquote, urlsplit

import pytest


@dataclass
class Request:
    method: str
    target: str
    headers: Message
    body: bytes

    @property
    def path(self):
        return unquote(urlsplit(self.target).path)


@dataclass
class Answer:
    status: int
    body: bytes = b""
    headers: dict = field(default_factory=dict)
    breaks_off: bool = False


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def _serve(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Request(self.command, self.path, self.headers, body)
        self.server.requests.append(request)
        answer = self.server.intercept(request, self.server.answer)
        self.close_connection = answer is None or answer.breaks_off
        if answer is not None:
            self.send_response_only(answer.status)
            for name, value in ({"Content-Length": len(answer.body)} | answer.headers).items():
                self.send_header(name, value)
            self.end_headers()
            if self.command != "HEAD":
                self.wfile.write(answer.body[: len(answer.body) // (1 + answer.breaks_off)])

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = _serve

    def log_message(self, *_):
        pass


@contextmanager
def serving(answer, address="127.0.0.1"):
    """Set `intercept` to come between a request and `answer`. Its None drops the connection."""
    with ThreadingHTTPServer((address, 0), _Handler) as server:
        server.answer, server.requests = answer, []
        server.intercept = lambda request, answer: answer(request)
        server.url = f"http://{address}:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def forwarding_to(endpoint):
    def answer(request):
        with closing(http.client.HTTPConnection(urlsplit(endpoint).netloc)) as server:
            server.request(request.method, request.target, request.body, dict(request.headers))
            response = server.getresponse()
            headers = {name.title(): value for name, value in response.getheaders()}
            headers.pop("Transfer-Encoding", None)
            return Answer(response.status, response.read(), headers)

    return answer


def _file(request, data, *, ranges=True, versions=True):
    if data is None:
        return Answer(404)
    headers = {"ETag": f'"{hashlib.sha256(data).hexdigest()}"'} if versions else {}
    if not (ranges and "Range" in request.headers):
        return Answer(200, data, headers)
    first, last = map(int, request.headers["Range"].removeprefix("bytes=").split("-"))
    if not (part := data[first : last + 1]):
        return Answer(416, b"", {"Content-Range": f"bytes */{len(data)}"})
    headers["Content-Range"] = f"bytes {first}-{first + len(part) - 1}/{len(data)}"
    return Answer(206, part, headers)


class Site:
    def __init__(self):
        self.files, self.offers = {}, {}

    def write(self, files):
        self.files |= files

    def answer(self, request):
        return _file(request, self.files.get(request.path[1:]), **self.offers)


class Hub:
    """One data set. Like the real Hub, it lists in pages and keeps its files on another host."""

    path = "hf://datasets/owner/name"

    def __init__(self):
        self.commits = [{}]

    def write(self, files):
        self.commits.append(self.commits[-1] | files)

    def answer(self, request):
        match request.path.split("/")[1:]:
            case ["api", "datasets", "owner", "name", "revision", revision]:
                number = len(self.commits) - 1 if revision == "main" else int(revision)
                return Answer(200, json.dumps({"sha": f"{number:040d}"}).encode())
            case ["api", "datasets", "owner", "name", "tree", commit, *folder]:
                return self._tree(request, self.commits[int(commit)], "/".join(folder))
            case ["datasets", "owner", "name", "resolve", *_]:
                moved = f"{self.content.url}{request.target}?Signature=hub-secret"
                return Answer(302, headers={"Location": moved})
        return Answer(404)

    def _tree(self, request, files, folder):
        query = parse_qs(urlsplit(request.target).query)
        names = [name for name in files if not folder or name.startswith(f"{folder}/")]
        if folder and not names:
            return Answer(404)
        names = [n for n in names if query["recursive"] == ["true"] or dirname(n) == folder]
        start = int(query.get("cursor", [0])[-1])
        page = [{"type": "file", "path": n, "size": len(files[n])} for n in names[start:][:5]]
        more = f'<{self.server.url}{request.target}&cursor={start + 5}>; rel="next"'
        return Answer(200, json.dumps(page).encode(), {"Link": more} if names[start + 5 :] else {})

    def answer_content(self, request):
        commit, _, name = request.path.partition("/resolve/")[2].partition("/")
        return _file(request, self.commits[int(commit)].get(name))


@pytest.fixture
def site():
    site = Site()
    with serving(site.answer) as site.server:
        site.path = site.server.url
        yield site


@pytest.fixture
def plain_site(site):
    """Its server has neither ranges nor versions."""
    site.offers = {"ranges": False, "versions": False}
    return site


@pytest.fixture
def hub(monkeypatch):
    hub = Hub()
    with serving(hub.answer) as hub.server, serving(hub.answer_content) as hub.content:
        monkeypatch.setenv("HF_ENDPOINT", hub.server.url)
        monkeypatch.setenv("HF_TOKEN", "hf_secret")
        yield hub
