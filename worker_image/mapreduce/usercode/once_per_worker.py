"""Work that one slot does for its whole worker, while the others wait."""

import fcntl
import shutil
import time
from collections.abc import Callable
from pathlib import Path


def fill_once(folder: Path, fill: Callable[[Path], None], tick: Callable[[], None]) -> Path:
    """Have `fill` make the contents of `folder`, which appears whole or not at all."""
    if folder.exists():
        return folder
    folder.parent.mkdir(parents=True, exist_ok=True)
    with folder.with_suffix(".lock").open("w") as lock:
        while True:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                # If the holder hangs, its own attempt times out and frees the lock.
                tick()
                time.sleep(0.02)
        if not folder.exists():
            partial = folder.with_suffix(".partial")
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir()
            fill(partial)
            partial.rename(folder)
    return folder
