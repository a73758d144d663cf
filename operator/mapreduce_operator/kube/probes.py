"""The HTTP server for the kubelet and Prometheus. It shares the masters' event loop on purpose.

kopf's liveness endpoint cannot serve: it would not share its port with `/metrics`, and a standby
replica, which runs no kopf, must answer too.
"""

import time
from collections.abc import Callable, Iterable

from aiohttp import web
from prometheus_client.aiohttp import make_aiohttp_handler

from mapreduce_operator.kube.config import HTTP_PORT

_STUCK_SECONDS = 120

LastTurns = Callable[[], Iterable[tuple[str, float]]]
"""Every loop that must keep turning, and the `time.monotonic()` of its last pass."""


def application(last_turns: LastTurns) -> web.Application:
    async def health(_: web.Request) -> web.Response:
        stuck = [name for name, last in last_turns() if time.monotonic() - last > _STUCK_SECONDS]
        if stuck:
            return web.Response(status=500, text=f"stuck: {', '.join(stuck)}\n")
        return web.Response(text="ok\n")

    app = web.Application()
    app.router.add_get("/healthz", health)
    app.router.add_get("/metrics", make_aiohttp_handler())
    return app


async def serve_probes(last_turns: LastTurns) -> None:
    runner = web.AppRunner(application(last_turns), access_log=None)
    await runner.setup()
    await web.TCPSite(runner, port=HTTP_PORT).start()
