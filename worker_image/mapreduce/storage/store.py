"""What a store must do. A path here is the part of a manifest's path after the authority."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from mapreduce.protocol.plan import HdfsBlock, InputFile
from mapreduce.raw_files import Writable

if TYPE_CHECKING:
    from mapreduce.storage.commit.committer import Committer

Item = TypeVar("Item")
Result = TypeVar("Result")

Wanted = Callable[[str, bool], bool]
"""Whether to take a file, or to enter a folder (when the flag is set), by its relative path."""


class FileInfo(NamedTuple):
    path: str
    size: int
    version: str


class VersionError(Exception):
    """The file is no longer the version that was asked for."""


class OpenFile(ABC):
    served_locally = False
    """The last read came from this node, though the store is not local."""

    @abstractmethod
    def read(self, offset: int, length: int) -> bytes:
        """Fewer than `length` bytes only at the end of the file."""

    @abstractmethod
    def state(self) -> tuple[int, str]:
        """The size and the version, as of now."""

    def will_read(self, in_order: range) -> None:  # noqa: B027
        """These bytes will probably be read from first to last."""

    def close(self) -> None:  # noqa: B027
        """Nothing, on a store that keeps nothing open."""


class NewFile(Writable):
    """A file being written from start to end. Closing it does nothing: users' writers may."""

    size = 0

    def tell(self) -> int:
        return self.size

    def close(self) -> None:
        pass

    @abstractmethod
    def finish(self) -> None:
        """Make what was written durable."""

    @abstractmethod
    def discard(self) -> None:
        """Leave nothing behind, finished or not."""


class Store(ABC):
    """Errors that no retry can mend are `JobError`s that name the path."""

    def __init__(self, prefix: str) -> None:
        self.prefix = prefix
        """The scheme and authority, such as `s3://bucket`."""

    is_local = False
    files_can_grow = False
    has_slow_requests = False
    warning = ""
    """What the job's owner should know after a listing."""

    def name(self, path: str) -> str:
        """What a manifest would call `path`."""
        return self.prefix + path

    @property
    def identity(self) -> str:
        """The same for every spelling of `prefix`."""
        return self.prefix

    def find(self, path: str, query: str) -> InputFile | None:
        """One file, ready to be planned. `query` is a URL's."""
        found = self.stat(path)
        return found and InputFile(
            self.name(path), found.size, found.version, hdfs_blocks=self.hdfs_blocks(path)
        )

    def stamps(self, paths: list[str]) -> list[str]:
        """For each file, what will differ after a change that keeps its size and its version."""
        return [""] * len(paths)

    def folders_above(self, path: str) -> list[str]:
        """From the nearest to the root, which is empty."""
        names = path.split("/")
        return ["/".join(names[:depth]) for depth in range(len(names) - 1, 0, -1)]

    def path_on_disk(self, path: str) -> str | None:
        """Where this process finds the file, if the store is a mounted disk."""
        return None

    def hdfs_blocks(self, path: str) -> tuple[HdfsBlock, ...]:
        """Which nodes hold which ranges of a file, where the store knows."""
        return ()

    def each(
        self, action: Callable[[Item], Result], items: Iterable[Item], *, small: bool = False
    ) -> Iterator[Result]:
        """Like `map`. A store with slow requests runs several at once, and more `small` ones."""
        return map(action, items)

    @abstractmethod
    def committer(self, output: str, tick: Callable[[], None]) -> "Committer[Store]":
        """How pending files become the folder `output` on this store."""

    def require_conditional_writes(self, path: str, content: bytes) -> None:  # noqa: B027
        """Fail if `put_new` or `swap` would ignore its condition. `path` holds `content`."""

    @abstractmethod
    def stat(self, path: str) -> FileInfo | None:
        """None unless `path` is a file."""

    @abstractmethod
    def walk(
        self, folder: str, wanted: Wanted, *, starting: str = "", follow_links: bool = True
    ) -> Iterator[FileInfo]:
        """The wanted files below `folder`, in any order, with relative paths.

        `starting` is a hint: every wanted path starts with it.
        """

    @abstractmethod
    def open(self, path: str, planned: InputFile) -> OpenFile:
        """It, or its reads, raise `FileNotFoundError` when the file is gone."""

    @abstractmethod
    def names(self, folder: str) -> list[str]:
        """The files and folders directly in `folder`. Empty when there is no such folder."""

    @abstractmethod
    def get(self, path: str) -> bytes | None:
        """All of a small file, or None when there is none."""

    @abstractmethod
    def create(self, path: str) -> NewFile:
        """Like `put` and `put_new`, this makes no folder, and may raise `FileNotFoundError`."""

    @abstractmethod
    def put(self, path: str, data: bytes) -> None:
        """Write a small file atomically and durably."""

    def put_unsynced(self, path: str, data: bytes) -> None:
        """Like `put`, but a crash of the machine may lose or damage it."""
        self.put(path, data)

    @abstractmethod
    def put_new(self, path: str, data: bytes) -> bool:
        """Like `put`, but false, with nothing changed, when the file exists."""

    @abstractmethod
    def swap(self, path: str, expected: bytes, data: bytes | None) -> bool:
        """Replace a small file, or with None remove it, only if it holds `expected`."""

    @abstractmethod
    def remove(self, folder: str, names: Iterable[str]) -> None:
        """Remove files or whole folders in `folder`, if they exist."""

    def make_folder(self, path: str) -> bool:
        """True if it was made. Raises `FileNotFoundError` when its parent is missing."""
        return False

    def remove_if_empty(self, folder: str) -> None:  # noqa: B027
        """Like `make_folder`, this does nothing on a store without real folders."""

    def make_folders(self, path: str) -> int:
        """Make a folder and its parents, and say how many were missing."""
        try:
            return int(self.make_folder(path))
        except FileNotFoundError:
            parent = path.rpartition("/")[0]
            if not parent:
                raise
            return self.make_folders(parent) + self.make_folder(path)


class RenamingStore(Store):
    """A store with real folders and an atomic rename."""

    def committer(self, output: str, tick: Callable[[], None]) -> "Committer[Store]":
        from mapreduce.storage.commit.by_rename import RenameCommitter

        return RenameCommitter(self, output, tick)

    @abstractmethod
    def move(self, source: str, target: str) -> bool:
        """Rename a file or folder. False when it, or the folder of `target`, is missing."""

    @abstractmethod
    def sync_folder(self, folder: str) -> None:
        """Make the moves into and out of `folder` durable."""
