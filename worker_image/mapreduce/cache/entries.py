"""What each kind of entry says about its content. These change only by addition."""

from msgspec import Struct

from mapreduce.protocol.intermediates import MapOutput
from mapreduce.protocol.known_columns import KnownColumn
from mapreduce.protocol.plan import Fingerprint
from mapreduce.protocol.work import Success
from mapreduce.storage.commit.stored_files import PendingFile, Receipt

VERSION = 1


class MapEntry(Struct, frozen=True):
    """A map task of a step with a reducer. The content is its file for the shuffle."""

    success: Success
    skipping: str
    """A digest of the settings that decided which records it skipped."""
    skipped_room: int
    output: MapOutput
    partitioning: str
    """A digest of R and the boundaries. For any others, the file is partitioned anew."""
    read: dict[str, str] = {}
    """What the task read that its key does not have. See `unseen_reads`."""


class PairsEntry(Struct, frozen=True):
    """The same task from before any combiner, for any reducer. The content is its `PairJournal`."""

    success: Success
    """With the journal's counters."""
    skipping: str
    skipped_room: int
    skipped: bytes
    columns: list[KnownColumn]
    read: dict[str, str]


class PartEntry(Struct, frozen=True):
    """A reduce task, or a map task with no reducer. The content is the files of its receipt."""

    success: Success
    skipping: str
    receipt: Receipt
    read: dict[str, str] = {}


class StageResult(Struct, frozen=True):
    totals: Success
    skipping: str
    parts: list[tuple[str, str]]
    """The key of each `PartEntry`, and a digest of the files that went with these totals."""
    size: int
    pairs: list[PendingFile]
    known_columns: list[KnownColumn]
    unseen: str = ""
    """A digest of all that its tasks could read, which matters if `totals` has unseen reads."""


class StageEntry(Struct, frozen=True):
    """Each run of the stage writes it again, and so keeps the entries that it names."""

    job: str
    step: str
    uses: list[str]
    result: StageResult | None = None


class LastRun(Struct, frozen=True):
    """What a step last ran with, to say why it must run again."""

    code: Fingerprint
    inputs: dict[str, str]


class LastSweep(Struct, frozen=True):
    time: float


SUFFIXES: dict[type, str] = {
    MapEntry: "map",
    PairsEntry: "pairs",
    PartEntry: "part",
    StageEntry: "stage",
    LastRun: "run",
    LastSweep: "sweep",
}
