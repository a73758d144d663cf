"""Gives each slot its share of the cores and the GPUs, through the variables that libraries read.

Left alone, every library in every slot would start a thread for each core of the node. They
read their variables as they load, so a worker loads neither numpy nor Arrow before it has slots.
"""

import os
from collections.abc import Mapping
from pathlib import Path

from mapreduce.protocol.settings import WorkerSettings, machine_cores

_THREAD_VARIABLES = (
    "OMP_NUM_THREADS",  # Also Arrow's and PyTorch's.
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "NUMEXPR_NUM_THREADS",
    "NUMBA_NUM_THREADS",
    "RAYON_NUM_THREADS",
    "POLARS_MAX_THREADS",
)
_GPUS = "CUDA_VISIBLE_DEVICES"


def take_share(settings: WorkerSettings, slot: int) -> None:
    gpus = len(list(Path("/dev").glob("nvidia[0-9]*")))
    os.environ.update(variables_for(settings, slot, os.environ, gpus))


def variables_for(
    settings: WorkerSettings, slot: int, given: Mapping[str, str], gpus: int
) -> dict[str, str]:
    slots = settings.slots * settings.sharing_workers
    share = max(1, int(min(settings.cores or machine_cores(), machine_cores()) / slots))
    # Most libraries fall back on this one, so the others must not contradict it.
    threads = _number(given.get("OMP_NUM_THREADS", "")) or share
    variables = {name: given.get(name) or str(threads) for name in _THREAD_VARIABLES}
    devices = given[_GPUS].split(",") if _GPUS in given else list(map(str, range(gpus)))
    if devices:
        rank = (settings.ordinal * settings.slots + slot) % slots
        variables[_GPUS] = ",".join(devices[rank % len(devices) :: slots])
    return variables


def _number(text: str) -> int:
    """0 if it is none. OpenMP allows a list, whose first item is for the outermost level."""
    first = text.partition(",")[0].strip()
    return int(first) if first.isdecimal() else 0
