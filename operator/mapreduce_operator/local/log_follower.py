"""Follows the workers' logs of a run."""

import contextlib
from pathlib import Path


class LogFollower:
    def __init__(self, folder: Path, *, from_start: bool) -> None:
        self._folder = folder
        existing = [] if from_start else folder.glob("*.log")
        self._offsets = {log: log.stat().st_size for log in existing}

    def new_lines(self) -> str:
        chunks = []
        for log in sorted(self._folder.glob("*.log")):
            with contextlib.suppress(FileNotFoundError), log.open("rb") as file:
                start = file.seek(self._offsets.get(log, 0))
                data = file.read()
                chunks.append(data[: data.rfind(b"\n") + 1])
                self._offsets[log] = start + len(chunks[-1])
        return b"".join(chunks).decode(errors="replace")
