"""`python -m mapreduce_operator.kube`: the operator, in its pod."""

import asyncio
import logging
import os

import kopf

from mapreduce_operator.kube.config import Config
from mapreduce_operator.kube.operator_process import OperatorProcess


async def main(config: Config) -> None:
    status = await OperatorProcess(config).run()
    logging.shutdown()
    # An orderly end would wait for kopf's tasks and gRPC's streams, while workers wait for it.
    os._exit(status)


if __name__ == "__main__":
    settings = Config.from_environment()
    kopf.configure(log_format=kopf.LogFormat.JSON)
    logging.getLogger("mapreduce_operator").setLevel(settings.log_level.upper())
    # kopf logs a line for every event that it handles.
    logging.getLogger("kopf").setLevel(logging.WARNING)
    logging.getLogger("kopf._core.reactor.running").setLevel(logging.ERROR)
    logging.getLogger("asyncio").propagate = True
    asyncio.run(main(settings))
