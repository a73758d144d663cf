"""Copies files between this machine and stores, or from one store to another."""

import os
import shutil
from pathlib import Path, PurePath
from posixpath import basename, join

from mapreduce.protocol.plan import InputFile
from mapreduce.protocol.settings import Mounts
from mapreduce.spec.paths import Location
from mapreduce.storage import Storage
from mapreduce.storage.commit.committer import SUCCESS
from mapreduce.storage.globs import Glob
from mapreduce.storage.object_store import ObjectStore
from mapreduce_operator.client.errors import CommandError, refuse_on_windows
from mapreduce_operator.local.request import NODE


def copy(source: Location, destination: Location) -> tuple[int, int]:
    """Returns how many files and bytes it wrote. Each file appears whole or not at all."""
    if not source.scheme:
        refuse_on_windows("copying from this machine to a store")
    storage = Storage(Mounts(str(Path.cwd())), NODE)
    single = storage.find(source)
    files = {basename(single.path): single} if single else _files_below(storage, source)
    if not files:
        raise CommandError(f"no files found at {source}")
    for name in files:
        if PurePath(name).anchor or ".." in PurePath(name).parts:
            raise CommandError(f"refusing to write {name!r}")
    is_folder = destination.path[-1:] in ("", "/") or (
        not destination.scheme and os.path.isdir(destination.path)
    )
    # The marker comes last, so that a copy cut short does not look complete.
    for name in sorted(files, key=lambda name: (basename(name) == SUCCESS, name)):
        target = join(str(destination), name) if is_folder or not single else str(destination)
        if destination.scheme:
            _upload(storage, files[name], target)
        else:
            storage.fetch(files[name], Path(target))
    return len(files), sum(file.size for file in files.values())


def _files_below(storage: Storage, source: Location) -> dict[str, InputFile]:
    """All of a folder, or what an input with that glob would have."""
    store, inner = storage.locate(str(source))
    glob = Glob(inner)
    wanted = glob.wants if glob.has_wildcard else lambda *_: True
    return {
        name: InputFile(store.name(join(glob.folder, name)), size, version)
        for name, size, version in store.walk(glob.folder, wanted, starting=glob.starting)
    }


def _upload(storage: Storage, file: InputFile, target: str) -> None:
    store, path = storage.locate(target)
    if not isinstance(store, ObjectStore):
        raise CommandError(f"cp writes to a claim, s3://, gs:// or az://, and not to {target}")
    new = store.create(path)
    try:
        with storage.open(file) as content:
            shutil.copyfileobj(content, new, 1024 * 1024)
    except BaseException:
        new.discard()
        raise
    new.finish()
