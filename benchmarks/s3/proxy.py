"""Relays HTTP on loopback, and holds back each of the client's turns as a distant server would.

Arguments: its own port, the server's, and the seconds of delay. It prints one line for each turn:
when it came, when the answer began, and the request's first line, or `body` after `100 Continue`.
"""

import asyncio
import sys
import time
from typing import cast

_LOOPBACK = "127.0.0.1"


class _End(asyncio.Protocol):
    transport: asyncio.Transport
    other: "_End | None" = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def connection_lost(self, _: Exception | None) -> None:
        if self.other:
            self.other.transport.close()

    def pause_writing(self) -> None:
        if self.other:
            self.other.transport.pause_reading()

    def resume_writing(self) -> None:
        if self.other:
            self.other.transport.resume_reading()


class _ServerEnd(_End):
    def __init__(self, client: "_ClientEnd") -> None:
        self.other = self._client = client

    def data_received(self, data: bytes) -> None:
        self._client.answer(data)


class _ClientEnd(_End):
    def __init__(self, server_port: int, delay: float) -> None:
        self._server_port, self._delay = server_port, delay
        self._turn: tuple[float, str] | None = None
        self._continues = False
        self._held: list[bytes] = []

    def data_received(self, data: bytes) -> None:
        if self._turn is None:
            line = "body" if self._continues else data.partition(b"\r")[0].decode()
            self._turn = time.time(), line
            self._held.append(data)
            self._passing = asyncio.create_task(self._pass_on())
        elif self._held or self.other is None:
            self._held.append(data)
        else:
            self.other.transport.write(data)

    async def _pass_on(self) -> None:
        await asyncio.sleep(self._delay)
        if self.other is None:
            _, self.other = await asyncio.get_running_loop().create_connection(
                lambda: _ServerEnd(self), _LOOPBACK, self._server_port
            )
        self.other.transport.writelines(self._held)
        self._held = []

    def answer(self, data: bytes) -> None:
        if self._turn:
            print(f"{self._turn[0]:.3f} {time.time():.3f} {self._turn[1]}", flush=True)
            self._turn, self._continues = None, data == b"HTTP/1.1 100 Continue\r\n\r\n"
        self.transport.write(data)


async def serve(port: int, server_port: int, delay: float) -> None:
    loop = asyncio.get_running_loop()
    server = await loop.create_server(lambda: _ClientEnd(server_port, delay), _LOOPBACK, port)
    print("ready", file=sys.stderr, flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(serve(int(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3])))
