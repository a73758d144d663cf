"""Daft, with an async function for calls, and a class in several processes for the rest."""

import asyncio
import functools
from typing import Any

import daft

from benchmarks.costly.functions import BATCH, Model, call, slow
from benchmarks.peers.arguments import CORES, read_arguments


@daft.cls(max_concurrency=8, cpus=CORES / 8, use_process=True)
class Sleeper:
    def __call__(self, text: str) -> str:
        return slow(text)


@functools.cache
def _in_flight(_: asyncio.AbstractEventLoop) -> asyncio.Semaphore:
    return asyncio.Semaphore(400)


@daft.func(max_concurrency=400)
async def caller(text: str) -> str:
    # With `max_concurrency` alone, Daft opens a connection for every row, and runs out of them.
    async with _in_flight(asyncio.get_running_loop()):
        return await call(text)


@daft.cls(max_concurrency=2, use_process=True)
class Embedder:
    def __init__(self) -> None:
        self._model = Model()

    @daft.method.batch(return_dtype=daft.DataType.list(daft.DataType.float32()), batch_size=BATCH)
    def embed(self, texts: Any) -> Any:
        return self._model.embed(texts.to_pylist())


def main() -> None:
    row, source, output = read_arguments()
    lines = daft.read_text(str(source))
    if row == "map":
        lines = lines.into_batches(10)
    function = {"map": Sleeper(), "calls": caller, "embed": Embedder().embed}[row]
    lines.with_column("result", function(lines["text"])).write_parquet(str(output))


if __name__ == "__main__":
    main()
