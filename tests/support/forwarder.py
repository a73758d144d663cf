"""Passes connections on to a port on loopback, so that a test can take a server away."""

import contextlib
import select
import socket
import socketserver
import threading


class _Connection(socketserver.BaseRequestHandler):
    def handle(self):
        target = socket.create_connection(("127.0.0.1", self.server.target))
        other = {self.request: target, target: self.request}
        with target, contextlib.suppress(ConnectionError):
            while self.server.is_open:
                for ready in select.select(list(other), [], [], 0.1)[0]:
                    if not (data := ready.recv(65536)):
                        return
                    other[ready].sendall(data)


class Forwarder(socketserver.ThreadingTCPServer):
    def __init__(self, target):
        super().__init__(("127.0.0.1", 0), _Connection)
        self.target, self.port, self.is_open = target, self.server_address[1], True
        threading.Thread(target=self.serve_forever).start()

    def __exit__(self, *_):
        self.is_open = False
        self.shutdown()
        self.server_close()

    @contextlib.contextmanager
    def closed(self):
        """Ends every connection, and each new one at once."""
        self.is_open = False
        try:
            yield
        finally:
            self.is_open = True
