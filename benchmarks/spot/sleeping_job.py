"""The job's code. Each line says how many seconds to sleep, and how many MiB to hold meanwhile."""

import socket
import time
from pathlib import Path


def mapper(offset, line):
    seconds, mebibytes = map(int, line.split())
    if mebibytes:
        Path("/mapreduce/claims/data", f"held-by-{socket.gethostname()}").touch()
    held = b"x" * (mebibytes * 2**20)
    time.sleep(seconds)
    yield offset, len(held)
