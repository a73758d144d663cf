"""Writes a leaving worker's map output to the output's store, one bundle after another."""

import asyncio
import secrets
from typing import NoReturn

from mapreduce.output.bundles import bundle_files
from mapreduce.output.stage_files import FAILURES
from mapreduce.protocol.bundles import MAX_BUNDLE_MAPS, BundleFile, HandOver
from mapreduce.protocol.control import STOP_SECONDS
from mapreduce.protocol.intermediates import MapOutput
from mapreduce.protocol.work import AttemptId
from mapreduce.worker.agent import Agent

BUNDLE_BYTES = 64 * 2**20
"""Or a quarter of what is already written. So bundles are few, and little is lost with the last."""
PARALLEL_WRITES = 4
PAUSE = 0.2
RETRY_PAUSE = 1.0

Outputs = dict[AttemptId, MapOutput]


class BundleWriter:
    def __init__(self, agent: Agent, writes_output: bool) -> None:
        self._agent, self._writes_output = agent, writes_output
        self._written: dict[str, Outputs] = {}
        self._has_failed = False

    def hand_overs(self) -> list[HandOver]:
        """A bundle is no use once the master has discarded any output in it."""
        served = self._agent.finished.served_output
        self._written = {
            name: outputs
            for name, outputs in self._written.items()
            if all(served(attempt) is output for attempt, output in outputs.items())
        }
        return [HandOver(name, list(outputs)) for name, outputs in self._written.items()]

    async def run(self) -> NoReturn:
        written = 0
        while True:
            if outputs := self._next_outputs(max(BUNDLE_BYTES, written // 4)):
                await self._write_bundle(name := secrets.token_hex(6), outputs)
                self._written[name] = outputs
                written += sum(output.size for output in outputs.values())
                self._agent.should_report.set()
            else:
                await asyncio.sleep(PAUSE)

    def _next_outputs(self, room: int) -> Outputs:
        finished, outputs = self._agent.finished, Outputs()
        bundled = {attempt for each in self.hand_overs() for attempt in each.attempts}
        for attempt in finished.served:
            if attempt not in bundled and (output := finished.served_output(attempt)):
                outputs[attempt] = output
                room -= output.size
                if room <= 0 or len(outputs) == MAX_BUNDLE_MAPS:
                    break
        return outputs

    async def _write_bundle(self, name: str, outputs: Outputs) -> None:
        stage = next(iter(outputs)).stage
        files = bundle_files(name, {attempt.index: output for attempt, output in outputs.items()})
        reading = asyncio.Lock()

        async def write_files() -> None:
            while True:
                async with reading:
                    file = await asyncio.to_thread(next, files, None)
                if file is None:
                    return
                while not await self._write(stage, *file):
                    await asyncio.sleep(RETRY_PAUSE)

        async with asyncio.TaskGroup() as tasks:
            for _ in range(PARALLEL_WRITES):
                tasks.create_task(write_files())

    async def _write(self, stage: int, name: str, data: bytes) -> bool:
        agent = self._agent
        assert agent.view is not None
        try:
            if self._writes_output:
                await self._write_here(BundleFile("", stage, name, data))
            else:
                file = BundleFile(agent.view.output_node, stage, name, data)
                (await agent.peers.relay(file)).checked()
        except FAILURES as error:
            if not self._has_failed:
                print(f"cannot hand over map output, and will keep trying: {error}", flush=True)
            self._has_failed = True
            return False
        return True

    async def _write_here(self, file: BundleFile) -> None:
        writing = asyncio.ensure_future(asyncio.to_thread(self._agent.stored.write, file))
        try:
            await asyncio.shield(writing)
        except asyncio.CancelledError:
            # A file that lands after the job's clean-up has to be removed again.
            await asyncio.wait([writing], timeout=STOP_SECONDS)
            raise
