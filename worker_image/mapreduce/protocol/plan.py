"""What planning fixes. These are the bodies of stored plans, so they change only by addition."""

import zlib
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from mapreduce.errors import JobError
from mapreduce.protocol.known_columns import KnownColumn

PLAN_VERSION = 1

Body = TypeVar("Body", bound=Struct)


class HdfsBlock(Struct, frozen=True, array_like=True):
    offset: int
    length: int
    nodes: tuple[str, ...]
    datanodes: tuple[str, ...] = ()
    """The DataNode on each of `nodes`, and then those that are on no node."""


class InputFile(Struct, frozen=True, omit_defaults=True):
    path: str
    """As the manifest would name it."""
    size: int
    version: str = ""
    """A modification time or an ETag."""
    edges_hash: int = msgspec.field(default=0, name="fingerprint")
    """Of the first and last 4 KiB, to tell a file that grew from one that changed."""
    nodes: tuple[str, ...] = ()
    """The only nodes that have it. Empty when every worker can open it."""
    hdfs_blocks: tuple[HdfsBlock, ...] = msgspec.field(default=(), name="blocks")
    label: str = ""
    """For a step's output, whose path is random: a name that is the same in every run."""
    query: str = ""
    """A URL's. It may be a signature, so it is never shown."""
    sequential: bool = False
    """Its server sends it only from the start, so one task reads all of it."""
    stamp: str = ""
    """Only with a cache. What tells a change that `version` may miss, or a step's content."""

    @property
    def name(self) -> str:
        """What the job's code and messages call it."""
        return self.label or self.path


class Piece(Struct, frozen=True, array_like=True):
    """The records of one file that start in `[start, end)`."""

    file: int
    """An index into `StagePlan.files`."""
    start: int
    end: int
    context: bytes = b""
    """Whatever else the format needs to start there, such as a CSV header."""


class Split(Struct, frozen=True, array_like=True):
    """One map task's input: part of a large file, or several small files."""

    input: int
    """An index into `StagePlan.inputs`."""
    pieces: list[Piece]


class JobCode(Struct, frozen=True):
    module: str = ""
    """What to import. Empty when the job has no code."""
    contents: dict[str, bytes] = msgspec.field(default_factory=dict, name="sources")
    requirements: list[str] = []
    """With every version pinned."""


class Fingerprint(Struct, frozen=True):
    """What makes one step's output: for each of its sides, a digest of each aspect by name."""

    map: dict[str, str]
    """All that decides what the map tasks give."""
    reduce: dict[str, str]
    """What else decides the step's pairs."""
    output: dict[str, str]
    """What decides which round is the last, and how the job's output is written."""
    params: str = ""
    """Of them all, unless it is known that the step reads only those among its aspects."""


class JobPlan(Struct, frozen=True):
    code: JobCode
    steps: list[dict[str, Any]]
    """Each step as in a manifest, the default step included."""
    inputs: dict[str, list[InputFile]]
    """The files of each input, in input order, by its field's name such as `inputs[0]`."""
    files: dict[str, list[InputFile]] = {}
    """What each of `spec.files` names."""
    output_node: str = ""
    """Set when the output is on a claim that only one node mounts."""
    fingerprints: list[Fingerprint] = []
    """One for each step. The first release stored none."""
    imports: dict[str, tuple[str, str]] = {}
    """Digests of the bytes and the syntax of each user's module that workers read from a disk."""
    libraries: dict[str, str] = {}
    """The version of each library that the code imports."""
    scripts: dict[str, str] = {}
    """A digest of each script on the workers' disks that a command names, by its path."""


class Passes(Struct, frozen=True):
    """For a stage whose map tasks run once to learn the keys, and again to cut their output."""

    folder: str
    """Of kept slices, where the first pass leaves its output."""
    sample_size: int
    """For each task."""
    is_second: bool = False


class StagePlan(Struct, frozen=True):
    stage: int
    step: int
    round: int
    inputs: list[dict[str, Any]]
    """Each input as in a manifest. A step's output has `format: pairs`."""
    files: list[InputFile]
    splits: list[Split]
    partitions: int
    """0 for a map-only stage."""
    boundaries: list[bytes] = []
    """For the range partitioner, the first sort key of each partition but the first."""
    previous_counters: dict[str, int] = {}
    known_columns: list[KnownColumn] = []
    """Of the stage's input."""
    cache_key: str = ""
    """Of the stage's entry, if its tasks are to use the cache."""
    restored_receipts: str = ""
    """If planning took every part from the cache, the file of their receipts. No task is left."""
    passes: Passes | None = None


def pack(body: Struct) -> bytes:
    return bytes([PLAN_VERSION]) + zlib.compress(msgspec.msgpack.encode(body), 1)


def unpack(data: bytes, kind: type[Body]) -> Body:
    if data[0] != PLAN_VERSION:
        raise JobError(
            f"the job's plan has version {data[0]}, and this release reads version {PLAN_VERSION}"
        )
    return msgspec.msgpack.decode(zlib.decompress(data[1:]), type=kind)
