"""`service RECORD COMMAND...`: serves while the command runs, and times it and each call.

The service's own start is no part of the command's time.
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


class _Connection(asyncio.BufferedProtocol):
    """For a plain `Protocol`, asyncio maps and unmaps 256 KiB at each read."""

    def connection_made(self, transport: Any) -> None:
        self._write, self._unread, self._buffer = transport.write, b"", bytearray(4096)

    def get_buffer(self, sizehint: int) -> bytearray:
        return self._buffer

    def buffer_updated(self, nbytes: int) -> None:
        *requests, self._unread = (self._unread + self._buffer[:nbytes]).split(b"\r\n\r\n")
        for request in requests:
            _arrivals.append(time.monotonic())
            body = request.split(b" ", 2)[1][1:].upper()
            asyncio.get_running_loop().call_later(LATENCY, self._write, _REPLY % (len(body), body))


async def _serve(record: str, *command: str) -> int:
    await asyncio.get_running_loop().create_server(_Connection, "127.0.0.1", PORT, backlog=1024)
    began = time.monotonic()
    status = await (await asyncio.create_subprocess_exec(*command)).wait()
    seconds = time.monotonic() - began
    Path(record).write_text(json.dumps([seconds, [each - began for each in _arrivals]]))
    return status


if __name__ == "__main__":
    sys.exit(asyncio.run(_serve(*sys.argv[1:])))
