"""A stand-in for a real service: it takes a moment, and turns away every seventh request."""

import asyncio
import itertools
import sys

from aiohttp import web

TOPICS = {"invoice": "billing", "refund": "billing", "password": "account", "parcel": "delivery"}
requests = itertools.count(1)


async def classify(request):
    if next(requests) % 7 == 0:
        raise web.HTTPServiceUnavailable
    text = (await request.json())["text"].lower()
    await asyncio.sleep(0.1)
    return web.json_response({"topic": next((TOPICS[w] for w in TOPICS if w in text), "other")})


if __name__ == "__main__":
    app = web.Application()
    app.router.add_post("/classify", classify)
    web.run_app(app, host="127.0.0.1", port=int(sys.argv[1]) if sys.argv[1:] else 8470)
