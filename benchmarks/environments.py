"""The peers' own virtual environment, and the variables that every engine runs with."""

import compileall
import functools
import os
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
ROOT = HERE.parent
REQUIREMENTS = HERE / "requirements.txt"
MAPREDUCE = str(Path(sys.executable).with_name("mapreduce"))
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "mapreduce-benchmarks"
UV = [sys.executable, "-m", "uv", "--quiet"]


@functools.cache
def peers_python(folder: Path = ROOT / ".venv-benchmarks", pins: Path = REQUIREMENTS) -> str:
    """Installs the peers on first use. They get the same Python as we do."""
    python, installed = folder / "bin/python", folder / pins.name
    if not installed.exists() or installed.read_text() != pins.read_text():
        if not python.exists():
            subprocess.run([*UV, "venv", "--python", sys.executable, folder], check=True)
        install = ["pip", "install", "--compile-bytecode", "--python", str(python)]
        subprocess.run([*UV, *install, "-r", pins], check=True)
        installed.write_text(pins.read_text())
    return str(python)


def daft_python() -> str:
    """Daft needs an older pyarrow than the other peers have, so it is among the costly records'."""
    return peers_python(CACHE / "costly-peers", HERE / "costly/requirements.txt")


def compile_bytecode() -> None:
    """As an install does. An editable one may otherwise compile its source at every start."""
    for folder in ("operator", "worker_image", "benchmarks"):
        compileall.compile_dir(ROOT / folder, quiet=1)


def variables(scratch: Path) -> dict[str, str]:
    """Every engine keeps its temporary files in `scratch`, and so on the same disk."""
    return {
        # It would have a streaming script make a system call for every line.
        **{name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"},
        "MAPREDUCE_HOME": str(scratch / "home"),
        "SPARK_LOCAL_DIRS": str(scratch),
        "DASK_TEMPORARY_DIRECTORY": str(scratch),
        "SPARK_LOCAL_IP": "127.0.0.1",
        "RAY_USAGE_STATS_ENABLED": "0",
        "DO_NOT_TRACK": "1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }


def script_variables(scratch: Path) -> dict[str, str]:
    return variables(scratch) | {"PYTHONPATH": str(ROOT)}


def peer_variables(scratch: Path) -> dict[str, str]:
    return script_variables(scratch) | {
        "PYSPARK_PYTHON": peers_python(),
        "RAY_TMPDIR": str(scratch),
    }
