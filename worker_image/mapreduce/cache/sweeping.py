"""What a cache holds, and the removal of what no run has used.

Stores cannot mark a file as read. So an entry was last used when it was written, or when the latest
stage's entry that names it was, and every run of a stage writes that anew.
"""

import re
import time
from collections.abc import Iterator

from mapreduce.cache.entries import SUFFIXES, LastSweep, StageEntry
from mapreduce.cache.entry_keys import key_of
from mapreduce.cache.folder import CacheFolder
from mapreduce.storage.store import FileInfo

# A killed writer leaves a draft. A living one whose draft is removed writes it again.
_DRAFT = ".draft-"
_OURS = re.compile(
    rf"[0-9a-f]{{32}}\.([0-9a-f]{{32}}|{'|'.join(SUFFIXES.values())})|\{_DRAFT}[0-9a-f]{{16}}"
)
_SWEEPS_IN_KEEP_FOR = 30
_LAST_SWEEP = key_of("sweep")


def cache_files(cache: CacheFolder) -> list[FileInfo]:
    def is_ours(name: str, is_folder: bool) -> bool:
        cache.tick()
        return not is_folder and bool(_OURS.fullmatch(name))

    return list(cache.store.walk(cache.path, is_ours, follow_links=False))


def key_in(file: FileInfo) -> str:
    return file.path.partition(".")[0]


def stages(cache: CacheFolder, files: list[FileInfo]) -> Iterator[tuple[float, StageEntry]]:
    """Each with the time of its last use."""

    def read(file: FileInfo) -> tuple[float, StageEntry | None]:
        return cache.written_at(file), cache.about(key_in(file), StageEntry)

    named = [file for file in files if file.path.endswith(SUFFIXES[StageEntry])]
    return ((when, entry) for when, entry in cache.store.each(read, named) if entry)


def remove_unused(cache: CacheFolder, seconds: float) -> list[FileInfo]:
    """Remove what no run has used for so long, or with 0 everything, and give those files."""
    files, since = cache_files(cache), time.time() - seconds

    def is_old(file: FileInfo) -> bool:
        cache.tick()
        return cache.written_at(file) < since

    if seconds:
        used = {key for when, entry in stages(cache, files) if when >= since for key in entry.uses}
        files = [file for file in files if key_in(file) not in used]
        files = [f for f, old in zip(files, cache.store.each(is_old, files), strict=True) if old]
    cache.store.remove(cache.path, [file.path for file in files])
    return files


def sweep_if_due(cache: CacheFolder, seconds: float) -> None:
    last = cache.about(_LAST_SWEEP, LastSweep)
    if not last or abs(time.time() - last.time) >= seconds / _SWEEPS_IN_KEEP_FOR:
        # First, so that a sweep that is too slow for its task is not tried again and again.
        cache.write(_LAST_SWEEP, LastSweep(time.time()))
        remove_unused(cache, seconds)
