"""Starts a worker from its environment."""

import asyncio
import contextlib
import gc
import os
import signal
import sys
from pathlib import Path

import msgspec

from mapreduce.output.opening import output_folder
from mapreduce.output.ownership import drop_slices
from mapreduce.output.seal import abandon
from mapreduce.protocol import settings as variables
from mapreduce.protocol.settings import WorkerSettings
from mapreduce.protocol.work import Abandon
from mapreduce.spec import JobSpec
from mapreduce.storage import Storage
from mapreduce.task_context import TaskContext
from mapreduce.worker.agent import Agent
from mapreduce.worker.departure import Departure
from mapreduce.worker.identity import WorkerIdentity
from mapreduce.worker.job_view import RefusedError
from mapreduce.worker.master_stream import MasterStream
from mapreduce.worker.slot_parent import fork_slot_parents

TERMINATION_LOG = Path("/dev/termination-log")
_ANY_SPEC = {
    "inputs": [{"path": "in"}],
    "steps": [{"reducer": {"builtin": "sum"}}],
    "output": {"path": "out"},
}
EXIT_SIGNAL = signal.SIGUSR1
"""Says that the worker's scratch folder will outlive it, so it need hand over nothing."""


def _settings() -> WorkerSettings:
    return msgspec.json.decode(os.environ[variables.SETTINGS_VARIABLE], type=WorkerSettings)


def prepare_to_fork() -> None:
    """Do once what every child would do, and keep the collector off the pages that they share."""
    JobSpec.model_validate(_ANY_SPEC)  # This compiles the patterns in its checks.
    gc.freeze()


def run_worker() -> int:
    settings, node = _settings(), os.environ[variables.NODE_VARIABLE]
    identity = WorkerIdentity(
        settings,
        node,
        host=os.environ[variables.ADDRESS_VARIABLE],
        secret=os.environ.pop(variables.SECRET_VARIABLE),
    )
    prepare_to_fork()
    # A process that has used gRPC cannot fork, so whatever will start slots is forked first.
    parents = fork_slot_parents(settings, node)
    signal.signal(signal.SIGTERM, lambda number, _: os._exit(128 + number))

    async def work() -> None:
        agent = Agent(identity, parents)
        async with asyncio.TaskGroup() as tasks:
            address = await agent.start(tasks)
            departure, loop = Departure(agent, settings), asyncio.get_running_loop()
            stream = tasks.create_task(MasterStream(identity, agent, departure, address).run())
            leaving = tasks.create_task(departure.run())
            loop.add_signal_handler(signal.SIGTERM, departure.take_notice)
            loop.add_signal_handler(EXIT_SIGNAL, stream.cancel)
            await asyncio.wait([stream, leaving], return_when=asyncio.FIRST_COMPLETED)
            is_dismissed = stream.done() and not stream.cancelled()
            stream.cancel()
            leaving.cancel()
            await asyncio.gather(agent.end_slots(), asyncio.wait([leaving]))
            # The agent holds nothing that is worth an orderly shutdown.
            sys.stdout.flush()
            os._exit(0 if is_dismissed else 128 + signal.SIGTERM)

    try:
        asyncio.run(work())
    except* RefusedError as refusals:
        print(refusals.exceptions[0], flush=True)
        if TERMINATION_LOG.exists():
            with contextlib.suppress(OSError):
                TERMINATION_LOG.write_text(str(refusals.exceptions[0]))
    return 1


def abandon_output() -> int:
    """Remove the temporary files of a job that was deleted before it ended."""
    settings, node = _settings(), os.environ.get(variables.NODE_VARIABLE, "")
    spec = JobSpec.model_validate_json(os.environ["MAPREDUCE_SPEC"])
    context = TaskContext.alone(settings, node, spec, "abandon")
    output = output_folder(context, Storage(settings.mounts, context.node))
    if (owner := output.owner()) is None or owner[0].uid == output.uid:
        drop_slices(output)
    abandon(Abandon(keep_sealed=False), context)
    return 0
