"""The tasks' working folder, which holds `spec.files`."""

import os
from pathlib import Path, PurePosixPath

from mapreduce.protocol.plan import InputFile
from mapreduce.spec.paths import Location
from mapreduce.storage import Storage
from mapreduce.task_context import TaskContext
from mapreduce.usercode.digest import digest
from mapreduce.usercode.once_per_worker import fill_once


def working_folder(context: TaskContext, files: dict[str, list[InputFile]]) -> Path:
    def fetch_all(folder: Path) -> None:
        storage = Storage(context.settings.mounts, context.node, context.remote)
        context.progress.how_far = lambda: (storage.local_bytes + storage.remote_bytes, 0.0)
        for name, listed in files.items():
            source = context.spec.locate((context.spec.files or {})[name])
            for file in listed:
                destination = folder / name / _path_below(source, file)
                storage.fetch(file, destination)
                # Stores keep no modes, and any of these may be a script.
                destination.chmod(0o755)
                context.progress.tick()

    folder = Path(context.settings.scratch, "work", digest(files))
    return fill_once(folder, fetch_all, context.progress.tick)


def _path_below(source: Location, file: InputFile) -> PurePosixPath:
    """A file's path under the folder, or the part of the glob before any `*`, that named it."""
    root = source.path.partition("*")[0].rpartition("/")[0] if "*" in source.path else source.path
    path = Location.parse(file.path).path
    if source.scheme:
        root, path = f"/{root.lstrip('/')}", f"/{path.lstrip('/')}"
    return PurePosixPath(os.path.normpath(path)).relative_to(os.path.normpath(root))
