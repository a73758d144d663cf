"""Files as a tar stream, for both ends of a copy.

A pod runs this very source after that of `globs`, perhaps in a plain Python image, so both use only
the standard library.
"""

import os
import secrets
import shutil
import sys
import tarfile
import threading
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePath
from typing import IO

if __name__ != "__main__":
    from mapreduce.storage.globs import Glob

BUSY_FILE = "/dev/shm/busy"
"""Locked during a copy. The pod ends by itself when it has been free for a while."""


def write_tar(source: Path, stream: IO[bytes], *, only_data: bool = False) -> None:
    """A file goes under its own name, and a folder's contents under `.`.

    `only_data` leaves out names that start with `_` or `.`, apart from a leading `_SUCCESS`.
    """
    source.stat()
    _write_members(_below(source, only_data, ()) if source.is_dir() else [source], source, stream)


def write_matching_tar(pattern: str, stream: IO[bytes]) -> None:
    """The files that an input with this path would have."""
    glob = Glob(pattern)
    folder = Path(glob.folder)
    files = sorted(_matching(glob, folder, ()), key=str) if folder.is_dir() else []
    if not files:
        raise OSError(f"no files found at {pattern}")
    _write_members(files, folder, stream)


def _write_members(paths: Iterable[Path], source: Path, stream: IO[bytes]) -> None:
    with tarfile.open(fileobj=stream, mode="w|") as archive:
        for path in paths:
            member = tarfile.TarInfo(path.relative_to(source).as_posix())
            if path.is_dir():
                member.type = tarfile.DIRTYPE
                archive.addfile(member)
                continue
            if not path.is_file():
                raise OSError(f"{path} is neither a file nor a folder")
            member.name = source.name if path == source else member.name
            with path.open("rb") as file:
                status = os.fstat(file.fileno())
                member.size, member.mode = status.st_size, status.st_mode & 0o777
                archive.addfile(member, file)


def _names_in(folder: Path, ancestors: tuple[Path, ...]) -> list[str]:
    if folder.resolve() in ancestors:
        raise OSError(f"{folder} is a link to a folder that holds it")
    return sorted(set(os.listdir(folder)) - {"lost+found"})


def _matching(glob: Glob, folder: Path, ancestors: tuple[Path, ...]) -> Iterator[Path]:
    for path in map(folder.joinpath, _names_in(folder, ancestors)):
        if glob.wants(str(path.relative_to(glob.folder)), path.is_dir()):
            inside = (*ancestors, folder.resolve())
            yield from _matching(glob, path, inside) if path.is_dir() else [path]


def _below(folder: Path, only_data: bool, ancestors: tuple[Path, ...]) -> Iterator[Path]:
    names = _names_in(folder, ancestors)
    yield folder
    marker = ["_SUCCESS"] if "_SUCCESS" in names else []
    names = [name for name in names if name != "_SUCCESS"]
    # In a copy the marker comes last, so that one cut short does not look complete.
    for name in marker + [n for n in names if n[0] not in "_."] if only_data else names + marker:
        if (folder / name).is_dir():
            yield from _below(folder / name, only_data, (*ancestors, folder.resolve()))
        else:
            yield folder / name


def extract_tar(stream: IO[bytes], destination: str) -> tuple[int, int]:
    """Returns how many files and bytes it wrote. Each file appears whole or not at all."""
    files = size = 0
    into_folder = destination.endswith("/") or os.path.isdir(destination)
    with tarfile.open(fileobj=stream, mode="r|") as archive:
        for member in archive:
            # As this system reads it: on Windows, a drive or a backslash can lead out too.
            name = PurePath(member.name)
            if name.anchor or ".." in name.parts or not (member.isdir() or member.isfile()):
                raise OSError(f"refusing to write {member.name!r}")
            into_folder |= member.isdir()
            path = Path(destination, name) if into_folder else Path(destination)
            (path if member.isdir() else path.parent).mkdir(parents=True, exist_ok=True)
            if content := archive.extractfile(member):
                _write_whole(content, path, executable=bool(member.mode & 0o100))
                files, size = files + 1, size + member.size
    return files, size


def _write_whole(content: IO[bytes], path: Path, executable: bool) -> None:
    draft = path.with_name(f".copying-{secrets.token_hex(4)}")
    try:
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
        with open(os.open(draft, flags, 0o777 if executable else 0o666), "wb") as file:
            shutil.copyfileobj(content, file)
        draft.replace(path)
    except OSError as error:
        if error.errno is None:
            raise
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        draft.unlink(missing_ok=True)


def _serve(action: str, path: str) -> None:
    import fcntl  # Only the pod needs it, and Windows has none.

    with open(BUSY_FILE, "w") as busy:
        fcntl.flock(busy, fcntl.LOCK_SH)
        if action == "put":
            print(*extract_tar(sys.stdin.buffer, path))
        elif action == "measure":
            sizes = [file.stat().st_size for file in Path(path).glob("*")]
            print(len(sizes), sum(sizes))
        elif action == "remove":
            shutil.rmtree(path, ignore_errors=True)
        else:
            threading.Thread(target=_exit_when_left, daemon=True).start()
            if action == "data" and "*" in path:
                write_matching_tar(path, sys.stdout.buffer)
            else:
                write_tar(Path(path), sys.stdout.buffer, only_data=action == "data")


def _exit_when_left() -> None:
    """Once the command is gone, a write may block for ever, but the input ends."""
    os.read(0, 1)
    os._exit(1)


if __name__ == "__main__":
    try:
        _serve(*sys.argv[1:])
    except (OSError, tarfile.TarError) as problem:
        sys.exit(str(problem))
