"""`service RECORD COMMAND...`: serves while the command runs, and records when each call came.

It shares the cores with the engine, so it reads no more of HTTP than a GET's path.
"""

import asyncio
import json
import sys
import time
from pathlib import Path
from typing import Any

from benchmarks.costly.functions import PORT

LATENCY = 0.1
_REPLY = b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s"
_arrivals: list[float] = []


class _Connection(asyncio.Protocol):
    def connection_made(self, transport: Any) -> None:
        self._write, self._unread = transport.write, b""

    def data_received(self, data: bytes) -> None:
        *requests, self._unread = (self._unread + data).split(b"\r\n\r\n")
        for request in requests:
            _arrivals.append(time.monotonic())
            body = request.split(b" ", 2)[1][1:].upper()
            asyncio.get_running_loop().call_later(LATENCY, self._write, _REPLY % (len(body), body))


async def _serve(record: str, *command: str) -> int:
    await asyncio.get_running_loop().create_server(_Connection, "127.0.0.1", PORT, backlog=1024)
    status = await (await asyncio.create_subprocess_exec(*command)).wait()
    Path(record).write_text(json.dumps(_arrivals))
    return status


if __name__ == "__main__":
    sys.exit(asyncio.run(_serve(*sys.argv[1:])))
