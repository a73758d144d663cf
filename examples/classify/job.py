import aiohttp

from mapreduce import task


class Classify:
    def __init__(self):
        self.session = aiohttp.ClientSession(
            task.params["service"], raise_for_status=True, timeout=aiohttp.ClientTimeout(total=30)
        )

    async def __call__(self, _, ticket):
        async with self.session.post("/classify", json={"text": ticket["text"]}) as reply:
            topic = (await reply.json())["topic"]
        task.count(topic)
        yield None, ticket | {"topic": topic}

    async def close(self):
        await self.session.close()
