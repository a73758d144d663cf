"""The file system: a claim, a node's own disk, or a plain path."""

import errno
import os
import secrets
import shutil
import stat
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from mapreduce.errors import JobError
from mapreduce.protocol.plan import InputFile
from mapreduce.storage.disk_files import DiskInput, DiskOutput
from mapreduce.storage.store import FileInfo, NewFile, OpenFile, RenamingStore, Wanted

_CANNOT_RENAME = {errno.EXDEV, errno.ENOSYS, errno.EOPNOTSUPP}
_REFUSED = {errno.EACCES, errno.EPERM, errno.EROFS}
_BAD_PATH = {errno.ENOTDIR, errno.EISDIR, errno.ENAMETOOLONG, errno.ELOOP}
_ABSENT = (FileNotFoundError, NotADirectoryError)
_GRAIN, _COARSE_GRAIN, _CLOCK_SKEW = 0.02, 2.0, 1.0


def is_within(path: str, folder: str) -> bool:
    return (path + "/").startswith(folder.rstrip("/") + "/")


class FileStore(RenamingStore):
    is_local = True
    files_can_grow = True

    def __init__(self, prefix: str, mount: str, root: str = "", *, confined: bool = False) -> None:
        """Paths that start with `root` are found under `mount`; `confined` keeps links in it."""
        super().__init__(prefix)
        self._mount = os.path.realpath(mount)
        self._inside = os.path.join(self._mount, "")
        self._root = root
        self._confined = confined and self._mount != "/"
        self.link_targets: set[str] = set()
        """Where the links that `walk` has followed lead."""

    def real_path(self, path: str) -> str:
        if not self.prefix:
            path = os.path.expanduser(path) if path.startswith("~") else path
            return path if path.startswith("/") else self._inside + path
        return self._inside + path.removeprefix(self._root).lstrip("/")

    def path_on_disk(self, path: str) -> str:
        return self._checked_path(path)

    def folders_above(self, path: str) -> list[str]:
        return super().folders_above(
            path if self.prefix else os.path.realpath(self.real_path(path))
        )

    def _checked_path(self, path: str) -> str:
        if not self._confined:
            return self.real_path(path)
        resolved = os.path.realpath(self.real_path(path))
        if not is_within(resolved, self._mount):
            raise JobError(
                f"{self.name(path)} is a link that leads out of {self.name(self._root or '/')}"
            )
        return resolved

    @contextmanager
    def _explaining_errors(self, verb: str, path: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            # Only renaming and linking give an error a second name.
            if error.filename2 and error.errno in _CANNOT_RENAME:
                raise JobError(
                    f"cannot {verb} {self.name(path)}: {error.strerror}. Output is committed by "
                    "renaming, which this mount cannot do: write to a disk, or for a mounted "
                    "bucket, to its s3:// path"
                ) from None
            if error.errno in _CANNOT_RENAME | _REFUSED | _BAD_PATH:
                raise JobError(f"cannot {verb} {self.name(path)}: {error.strerror}") from None
            raise

    def _info(self, path: str, shown: str, status: os.stat_result) -> FileInfo:
        if not stat.S_ISREG(status.st_mode):
            raise JobError(f"{self.name(path)} is not a regular file")
        return FileInfo(shown, status.st_size, str(status.st_mtime_ns))

    def stat(self, path: str) -> FileInfo | None:
        with self._explaining_errors("read", path), suppress(*_ABSENT):
            status = os.stat(self._checked_path(path))
            return None if stat.S_ISDIR(status.st_mode) else self._info(path, path, status)
        return None

    def stamps(self, paths: list[str]) -> list[str]:
        """The time of the last change, which no program can set, and the inode.

        A second change within one grain of the file system's clock would leave the same time. So
        this waits out the grain: what is read afterwards is all that the stamp can stand for.
        """
        stamps, latest = [], 0
        for path in paths:
            status = os.stat(self.real_path(path))
            stamps.append(f"{status.st_ctime_ns:x}-{status.st_ino:x}")
            latest = max(latest, status.st_ctime_ns)
        grain = _GRAIN if latest % 10**7 else _COARSE_GRAIN
        if time.time() - latest / 1e9 < grain + _CLOCK_SKEW:
            time.sleep(grain)
        return stamps

    def walk(
        self, folder: str, wanted: Wanted, *, starting: str = "", follow_links: bool = True
    ) -> Iterator[FileInfo]:
        start = os.path.join(folder, "")
        pending: list[tuple[str, tuple[str, ...]]] = [("", ())]
        while pending:
            below, ancestors = pending.pop()
            here = os.path.realpath(self._checked_path(start + below))
            if here in ancestors:
                raise JobError(f"{self.name(start + below)} is a link to a folder that holds it")
            for child in self._children(start + below, here):
                relative = below + child.name
                if not follow_links and child.is_symlink():
                    if wanted(relative, False):
                        yield FileInfo(relative, 0, "")
                elif os.path.isdir(child) if child.is_symlink() else child.is_dir():
                    if wanted(relative, True):
                        self._note_link(child)
                        pending.append((relative + "/", (*ancestors, here)))
                elif wanted(relative, False) and (status := self._status(start + relative, child)):
                    self._note_link(child)
                    yield self._info(start + relative, relative, status)

    def _note_link(self, child: os.DirEntry[str]) -> None:
        if child.is_symlink():
            self.link_targets.add(os.path.realpath(child))

    def _children(self, folder: str, real: str) -> list[os.DirEntry[str]]:
        # Only root may list this folder, which is at the top of every ext4 volume.
        if os.path.basename(real) == "lost+found" and not os.access(real, os.R_OK):
            return []
        with (
            self._explaining_errors("list", folder),
            suppress(*_ABSENT),
            os.scandir(real) as children,
        ):
            return list(children)
        return []

    def _status(self, path: str, child: os.DirEntry[str]) -> os.stat_result | None:
        if child.is_symlink():
            self._checked_path(path)
        try:
            return child.stat()
        except OSError:
            if child.is_symlink() and not os.path.exists(child):
                raise JobError(f"{self.name(path)} is a link that leads nowhere") from None
            with self._explaining_errors("read", path), suppress(FileNotFoundError):
                raise
            return None

    def open(self, path: str, planned: InputFile) -> OpenFile:
        try:
            descriptor = os.open(self._checked_path(path), os.O_RDONLY | os.O_NONBLOCK)
        except OSError:
            with self._explaining_errors("read", path):
                raise
        try:
            # A link may have been put in the way between resolving and opening.
            if self._confined and not os.path.samestat(
                os.fstat(descriptor), os.lstat(self._checked_path(path))
            ):
                raise JobError(f"{self.name(path)} was replaced while it was being opened")
        except BaseException:
            os.close(descriptor)
            raise
        return DiskInput(descriptor)

    def names(self, folder: str) -> list[str]:
        return [child.name for child in self._children(folder, self.real_path(folder))]

    def get(self, path: str) -> bytes | None:
        with (
            self._explaining_errors("read", path),
            suppress(*_ABSENT),
            open(self.real_path(path), "rb") as f,
        ):
            return f.read()
        return None

    def create(self, path: str) -> NewFile:
        with self._explaining_errors("write", path):
            return DiskOutput(self.real_path(path))

    def _draft_beside(self, path: str) -> str:
        return self.real_path(os.path.join(os.path.dirname(path), f".draft-{secrets.token_hex(8)}"))

    @contextmanager
    def _draft(self, path: str, data: bytes) -> Iterator[str]:
        """A synced file beside `path` that holds `data`."""
        folder, draft = os.path.dirname(path), self._draft_beside(path)
        with self._explaining_errors("write", path):
            file = DiskOutput(draft)
            try:
                file.write(data)
                file.finish()
                yield draft
            finally:
                file.discard()
        self.sync_folder(folder)

    def put(self, path: str, data: bytes) -> None:
        with self._draft(path, data) as draft:
            os.rename(draft, self.real_path(path))

    def put_unsynced(self, path: str, data: bytes) -> None:
        draft = self._draft_beside(path)
        with self._explaining_errors("write", path):
            try:
                with open(draft, "xb") as file:
                    file.write(data)
                os.rename(draft, self.real_path(path))
            finally:
                with suppress(FileNotFoundError):
                    os.unlink(draft)

    def put_new(self, path: str, data: bytes) -> bool:
        target = self.real_path(path)
        with self._draft(path, data) as draft:
            try:
                os.link(draft, target)
            except FileExistsError:
                return False
            except OSError as error:
                if error.errno not in (errno.EPERM, errno.EOPNOTSUPP, errno.ENOSYS):
                    raise
                # SMB shares and many FUSE mounts have no hard links.
                with _locked(os.path.dirname(target), os.O_RDONLY):
                    if os.path.lexists(target):
                        return False
                    os.rename(draft, target)
        return True

    def swap(self, path: str, expected: bytes, data: bytes | None) -> bool:
        real, explaining = self.real_path(path), self._explaining_errors("write", path)
        with explaining, suppress(FileNotFoundError), _locked(real, os.O_RDWR):
            if self.get(path) == expected:
                os.unlink(real) if data is None else self.put(path, data)
                return True
        return False

    def remove(self, folder: str, names: Iterable[str]) -> None:
        for name in names:
            path = f"{folder}/{name}"
            real = self.real_path(path)
            with self._explaining_errors("remove", path):
                # Another worker may be removing it too, or a late attempt writing into it.
                while os.path.lexists(real):
                    try:
                        shutil.rmtree(real) if os.path.isdir(real) else os.unlink(real)
                    except OSError as error:
                        if error.errno in (errno.ENOTEMPTY, errno.EBUSY) and _only_in_use(real):
                            break
                        if error.errno not in (errno.ENOENT, errno.ENOTEMPTY):
                            raise

    def make_folder(self, path: str) -> bool:
        with self._explaining_errors("make the folder", path):
            try:
                os.mkdir(self.real_path(path))
            except FileExistsError:
                if os.path.isfile(self.real_path(path)):
                    raise JobError(f"{self.name(path)} is a file, not a folder") from None
                return False
        self.sync_folder(os.path.dirname(path))
        return True

    def remove_if_empty(self, folder: str) -> None:
        with suppress(OSError):
            os.rmdir(self.real_path(folder))

    def move(self, source: str, target: str) -> bool:
        with (
            self._explaining_errors(f"move {self.name(source)} to", target),
            suppress(FileNotFoundError),
        ):
            os.rename(self.real_path(source), self.real_path(target))
            return True
        return False

    def sync_folder(self, folder: str) -> None:
        with suppress(FileNotFoundError, PermissionError):
            descriptor = os.open(self.real_path(folder), os.O_RDONLY)
            try:
                os.fsync(descriptor)
            except OSError as error:
                if error.errno not in (errno.EINVAL, errno.EOPNOTSUPP):
                    raise
            finally:
                os.close(descriptor)


def _only_in_use(path: str) -> bool:
    """NFS keeps a removed file under a `.nfs` name for as long as a process has it open."""
    names = [os.path.basename(path), *(name for _, _, files in os.walk(path) for name in files)]
    return any(name.startswith(".nfs") for name in names)


@contextmanager
def _locked(path: str, mode: int) -> Iterator[None]:
    import fcntl  # Not at the top, since commands on Windows load this module.

    descriptor = os.open(path, mode)
    try:
        # Where a mount has no locks, the commit's own check of the owner still holds.
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
