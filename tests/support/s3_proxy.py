"""A loopback proxy that gives SeaweedFS the behaviours which other S3 stores document."""

import http.client
import threading
from contextlib import closing, contextmanager
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from tests.support.s3 import WRITER

_SIGNED_AGAIN = ("authorization", "expect", "x-amz-date", "x-amz-security-token")


@dataclass
class Request:
    method: str
    path: str
    query: dict[str, str]
    headers: Message
    body: bytes


def refusal(status, code):
    return status, f"<Error><Code>{code}</Code><Message>refused</Message></Error>".encode()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def _serve(self):
        url = urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        query = dict(parse_qsl(url.query, keep_blank_values=True))
        answer = self.server.intercept(Request(self.command, url.path, query, self.headers, body))
        if answer:
            status, content = answer
            headers = [("Content-Length", len(content))]
        else:
            status, headers, content = self._forward(body)
        self.send_response_only(status)
        for name, value in headers:
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = _serve

    def _forward(self, body):
        """Signed again, so that `intercept` may change the headers."""
        headers = {k: v for k, v in self.headers.items() if k.lower() not in _SIGNED_AGAIN}
        request = AWSRequest(self.command, self.server.endpoint + self.path, headers, body)
        S3SigV4Auth(Credentials(WRITER, f"{WRITER}-secret"), "s3", "us-east-1").add_auth(request)
        with closing(http.client.HTTPConnection(urlsplit(self.server.endpoint).netloc)) as server:
            server.request(self.command, self.path, body, dict(request.headers))
            response = server.getresponse()
            content = response.read()
        headers = [pair for pair in response.getheaders() if pair[0] != "Transfer-Encoding"]
        if response.getheader("Content-Length") is None:
            headers.append(("Content-Length", len(content)))
        return response.status, headers, content

    def log_message(self, *_):
        pass


@contextmanager
def s3_proxy(endpoint, intercept):
    """Yields its URL. `intercept` takes a `Request`, and may return a status and a body for it."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.endpoint, server.intercept = endpoint, intercept
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
