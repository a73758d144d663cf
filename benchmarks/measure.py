"""Runs a command with no network but loopback, and measures its whole process tree."""

import contextlib
import os
import re
import select
import subprocess
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import psutil

_SHORTEST_PAUSE = 0.1
_PAUSE_PER_LOOK = 50
"""Looking at memory takes at most a fiftieth of one core, however many processes there are."""


class CommandError(Exception):
    pass


@dataclass(frozen=True)
class Usage:
    seconds: float
    peak_mib: float
    """The highest sum of proportional set sizes, in which a shared page counts once."""
    worker_mib: float
    """For `mapreduce run`: the largest worker's sum of its processes' peak resident sizes."""


def isolated(command: Sequence[str]) -> list[str]:
    as_root = [] if os.geteuid() == 0 else ["--map-root-user"]
    return ["unshare", "-n", *as_root, "sh", "-c", 'ip link set lo up && exec "$@"', "-", *command]


class _Tree:
    def __init__(self, pid: int) -> None:
        self._root = psutil.Process(pid)
        self._seen = {self._root}
        self.peak = self.worker_peak = 0

    def look(self) -> None:
        with contextlib.suppress(psutil.Error):
            self._seen.update(self._root.children(recursive=True))
        self._seen = {process for process in self._seen if process.is_running()}
        self.peak = max(self.peak, sum(_read(p.pid, "smaps_rollup", "Pss") for p in self._seen))
        parents = {process.pid: _read(process.pid, "status", "PPid") for process in self._seen}

        def children(pid: int) -> list[int]:
            return [child for child, parent in parents.items() if parent == pid]

        def high_water(pid: int) -> int:
            return _read(pid, "status", "VmHWM") + sum(map(high_water, children(pid)))

        # The command's child is the process that forks the workers.
        for fork_server in children(self._root.pid):
            self.worker_peak = max([self.worker_peak, *map(high_water, children(fork_server))])

    def end(self) -> None:
        for process in self._seen:
            with contextlib.suppress(psutil.Error):
                process.kill()


def _read(pid: int, file: str, field: str) -> int:
    """0 for a process that has ended. Sizes are in KiB."""
    try:
        text = Path(f"/proc/{pid}/{file}").read_text()
    except OSError:
        return 0
    return int(match[1]) if (match := re.search(rf"^{field}:\s+(\d+)", text, re.M)) else 0


def measure(
    command: Sequence[str], folder: Path, environment: Mapping[str, str], timeout: float
) -> Usage:
    log = folder / "log"
    with open(log, "wb") as sink:
        start = time.perf_counter()
        process = subprocess.Popen(
            command, cwd=folder, env=environment, stdin=subprocess.DEVNULL, stdout=sink, stderr=sink
        )
    tree, exit_signal, pause = _Tree(process.pid), os.pidfd_open(process.pid), _SHORTEST_PAUSE
    try:
        while not select.select([exit_signal], [], [], pause)[0]:
            if time.perf_counter() - start > timeout:
                raise CommandError(f"not finished after {timeout:g} s")
            before = time.thread_time()
            tree.look()
            pause = max(_SHORTEST_PAUSE, (time.thread_time() - before) * _PAUSE_PER_LOOK)
        seconds = time.perf_counter() - start
    finally:
        os.close(exit_signal)
        tree.look()
        tree.end()
        process.wait()
    if process.returncode:
        ending = log.read_text(errors="replace")[-3000:]
        raise CommandError(f"exit status {process.returncode}\n{ending}")
    return Usage(seconds, tree.peak / 1024, tree.worker_peak / 1024)
