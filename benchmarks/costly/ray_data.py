"""Ray Data. One small file is one block, so it is repartitioned first, as the guide advises."""

import asyncio
from collections.abc import AsyncIterator
from typing import Any

import pyarrow as pa
import ray

from benchmarks.costly.functions import BATCH, Model, call, slow
from benchmarks.peers.arguments import CORES, read_arguments

# An actor that took a whole core would leave none for the tasks that read and write.
ACTORS = {"compute": ray.data.ActorPoolStrategy(size=2), "num_cpus": CORES / 4}


class Caller:
    async def __call__(self, batch: Any) -> AsyncIterator[Any]:
        results = await asyncio.gather(*map(call, batch["text"].to_pylist()))
        yield batch.append_column("result", pa.array(results))


class Embedder(Model):
    def __call__(self, batch: Any) -> Any:
        return batch.append_column("result", self.embed(batch["text"].to_pylist()))


def main() -> None:
    row, source, output = read_arguments()
    ray.init("local", num_cpus=CORES, include_dashboard=False, _node_ip_address="127.0.0.1")
    ray.data.DataContext.get_current().enable_progress_bars = False
    lines = ray.data.read_text(str(source)).repartition(8)
    if row == "map":
        done = lines.map(lambda line: line | {"result": slow(line["text"])}, num_cpus=CORES / 8)
    elif row == "calls":
        # An actor runs four batches at once, which makes 200 calls.
        done = lines.map_batches(Caller, batch_size=50, batch_format="pyarrow", **ACTORS)
    else:
        done = lines.map_batches(Embedder, batch_size=BATCH, batch_format="pyarrow", **ACTORS)
    done.write_parquet(str(output))
    ray.shutdown()


if __name__ == "__main__":
    main()
