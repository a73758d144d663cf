"""What every engine does to a record, and below that, our mappers and reducer."""

import asyncio
import functools
import os
import time
from collections.abc import AsyncIterator, Iterable, Iterator
from typing import Any

SLEEP = 0.05
PORT = 8080
BATCH = 32


def slow(text: str) -> str:
    time.sleep(SLEEP)
    return text.upper()


@functools.cache
def _session(_: asyncio.AbstractEventLoop) -> Any:
    import aiohttp

    return aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0))


async def call(text: str) -> str:
    session = _session(asyncio.get_running_loop())
    async with session.get(f"http://127.0.0.1:{PORT}/{text}") as response:
        return str((await response.read()).decode())


class Model:
    def __init__(self) -> None:
        import onnxruntime
        from tokenizers import Padding, Tokenizer

        folder, options = os.environ["MODEL_FOLDER"], onnxruntime.SessionOptions()
        options.intra_op_num_threads = int(os.environ["OMP_NUM_THREADS"])
        self._session = onnxruntime.InferenceSession(f"{folder}/onnx/model_quantized.onnx", options)
        tokenizer = Tokenizer.from_file(f"{folder}/tokenizer.json")
        tokenizer.padding = Padding()
        self._tokenizer = tokenizer.compile()

    def embed(self, texts: list[str]) -> Any:
        import numpy as np
        import pyarrow as pa

        encoded = self._tokenizer.encode_batch(texts)
        ids = np.array([each.ids for each in encoded])
        mask = np.array([each.attention_mask for each in encoded])
        feed = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        sums = np.einsum("btd,bt->bd", self._session.run(None, feed)[0], mask.astype("float32"))
        return pa.array(list(sums / np.linalg.norm(sums, axis=1, keepdims=True)))


def slow_mapper(_: int, line: str) -> Iterator[Any]:
    yield None, {"text": line, "result": slow(line)}


def by_line(_: int, line: str) -> Iterator[Any]:
    yield line, None


def slow_reducer(line: str, _: Iterable[None]) -> Iterator[Any]:
    yield None, {"text": line, "result": slow(line)}


async def calling_mapper(_: int, line: str) -> AsyncIterator[Any]:
    yield None, {"text": line, "result": await call(line)}


class EmbeddingMapper(Model):
    def __call__(self, batch: Any) -> Iterator[Any]:
        import pyarrow as pa

        yield pa.table({"text": batch["value"], "result": self.embed(batch["value"].to_pylist())})
