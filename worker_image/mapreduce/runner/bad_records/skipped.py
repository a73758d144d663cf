"""The list of what one task has skipped."""

import json
from collections.abc import Iterable
from typing import Any

from mapreduce.errors import Fault, JobError
from mapreduce.formats.write.jsonl_output import to_json
from mapreduce.shuffle import weigh
from mapreduce.task_context import TaskContext
from mapreduce.usercode.exceptions import ErrorExplainer, ExplainedError, as_known, brief, summary

_LONGEST_ERROR = 300
_LARGEST_RECORD = 1 << 20
# A list is held in memory, and the lists of all the map tasks of a shuffle meet in one reduce task.
_TASK_BYTES, _SHUFFLE_BYTES = 16 << 20, 128 << 20
# No record weighs more than this for each byte of its JSON.
_WEIGHT_PER_BYTE = 32
_NO_ROOM = b'"omitted": "the task has kept its share of records"}'

UNKNOWN = object()
"""In place of a record that could not be had."""


def describe_last(json_lines: bytes) -> str:
    if not json_lines:
        return ""
    fields = json.loads(json_lines.splitlines()[-1])
    place = f"key {fields['key']}" if "key" in fields else f"{fields['path']}, {fields['position']}"
    return f"{fields['error']}\nat {place}".encode(errors="backslashreplace").decode()


def room_for_records(sharing: int) -> int:
    return min(_TASK_BYTES, _SHUFFLE_BYTES // sharing)


def is_same_with_room(json_lines: bytes, room: int, other_room: int) -> bool:
    """Whether a task that made this list with `room` would make it with the other."""
    return room == other_room or (len(json_lines) <= other_room and _NO_ROOM not in json_lines)


class SkippedRecords:
    def __init__(self, context: TaskContext, explainer: ErrorExplainer, sharing: int = 1) -> None:
        """`sharing` is the number of tasks whose lists are gathered with this one."""
        self._step = context.spec.step_names()[context.plan.step]
        self.limit = context.spec.faults.max_skipped_records
        self._explainer = explainer
        self._lines: list[bytes] = []
        self._room = room_for_records(sharing)
        self.unreadable = 0

    def __len__(self) -> int:
        return len(self._lines)

    def as_json_lines(self) -> bytes:
        return b"".join(self._lines)

    def add_record(self, path: str, position: str, fault: Fault, key: Any, value: Any) -> None:
        where = {"path": path, "position": position}
        self._add(where, f"at {path}, {position}", fault, key, value)

    def add_unreadable(self, path: str, position: str, fault: Fault, text: str | None) -> None:
        self.add_record(path, position, fault, None, UNKNOWN if text is None else text)
        self.unreadable += 1

    def add_key(self, key: Any, fault: Fault, values: Iterable[Any]) -> None:
        kept, weight = [], 0
        for value in values:
            kept.append(value)
            if (weight := weight + weigh(value)) > _WEIGHT_PER_BYTE * _LARGEST_RECORD:
                break
        self._add({"key": brief(key)}, f"in the reducer, at key {brief(key)}", fault, key, kept)

    def _record(self, fault: Fault, key: Any, value: Any) -> bytes:
        """The line's last fields, and its closing brace."""
        if value is UNKNOWN:
            return b'"omitted": "the record could not be read"}'
        try:
            key, value = as_known(fault, key, value)
            fields = {"record": value} if key is None else {"recordKey": key, "record": value}
            is_light = weigh((key, value)) <= _WEIGHT_PER_BYTE * _LARGEST_RECORD
            text = to_json(fields) if is_light else None
        except (JobError, RecursionError):
            return b'"omitted": "the record has no JSON form"}'
        if text is None or len(text) > _LARGEST_RECORD:
            return b'"omitted": "the record is larger than %d MiB"}' % (_LARGEST_RECORD >> 20)
        if len(text) > self._room:
            return _NO_ROOM
        self._room -= len(text)
        return text[1:]

    def _add(self, where: dict[str, str], place: str, fault: Fault, key: Any, value: Any) -> None:
        if len(self._lines) >= self.limit:
            last = (
                f"{fault}\n{place}"
                if isinstance(fault, str)
                else self._explainer.describe(fault, place)
            )
            raise ExplainedError(
                f"more records failed than faults.maxSkippedRecords ({self.limit}) allows. "
                f"The last: {last}"
            )
        error = fault if isinstance(fault, str) else summary(fault)
        fields = {"step": self._step, **where, "error": error[:_LONGEST_ERROR]}
        line = json.dumps(fields, ensure_ascii=False).encode(errors="backslashreplace")
        self._lines.append(b"%b, %b\n" % (line[:-1], self._record(fault, key, value)))
