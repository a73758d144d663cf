"""What a task tells of itself besides its counts: where its time went, and on which keys."""

from typing import Annotated

from msgspec import Meta, Struct

MAX_HEAVY_KEYS = 5
MAX_HOT_LINES = 20
MAX_OPERATIONS = 256
LONGEST_LABEL = 200
RECORD_BYTES = 16
"""To read a value takes about as long as to read this many of its bytes."""
PROFILE_VARIABLE = "MAPREDUCE_PROFILE"

Label = Annotated[str, Meta(max_length=LONGEST_LABEL)]
_Amount = Annotated[int, Meta(ge=0)]
_SummedSeconds = Annotated[float, Meta(ge=0, le=1e15)]


def label(text: str) -> str:
    """A user's text, made fit for a message."""
    text = text.encode(errors="backslashreplace").decode()
    half = LONGEST_LABEL // 2 - 1
    return text if len(text) <= LONGEST_LABEL else f"{text[:half]}…{text[-half:]}"


class Activities(Struct, frozen=True, array_like=True):
    reading: _SummedSeconds = 0.0
    function: _SummedSeconds = 0.0
    shuffle: _SummedSeconds = 0.0
    writing: _SummedSeconds = 0.0
    waiting: _SummedSeconds = 0.0


class KeyLoad(Struct, frozen=True, array_like=True):
    key: Label
    records: _Amount
    bytes: _Amount


class LineTime(Struct, frozen=True, array_like=True):
    place: Label
    function: Label
    code: Label
    seconds: _SummedSeconds


class OperationCounts(Struct, frozen=True, array_like=True):
    name: Label
    place: Label
    records_in: _Amount | None
    """None for a reducer's first operation, which is given all that the map tasks gave."""
    records_out: _Amount


class Measures(Struct, frozen=True, omit_defaults=True):
    task: Label = ""
    seconds: Activities = Activities()
    heavy_keys: Annotated[list[KeyLoad], Meta(max_length=MAX_HEAVY_KEYS)] = []
    hot_lines: Annotated[list[LineTime], Meta(max_length=MAX_HOT_LINES)] = []
    peak_memory: _Amount = 0
    """Bytes, of the task's whole worker, so far in this stage."""
