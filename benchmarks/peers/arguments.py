"""What every peer's program is told."""

import os
import sys
from pathlib import Path

CORES = len(os.sched_getaffinity(0))
PARTITIONS = 2 * CORES
"""Spark's tuning guide advises two or three tasks for each core. The other peers get the same."""
SPARK_SETTINGS = {"spark.ui.enabled": "false", "spark.driver.memory": "4g"}
"""A local Spark does all its work in the driver, which by default has only 1 GiB."""


def read_arguments() -> tuple[str, Path, Path]:
    """The workload's name, the input folder and the output folder."""
    workload, source, output = sys.argv[1:]
    return workload, Path(source), Path(output)
