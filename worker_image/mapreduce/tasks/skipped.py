"""The list of what one task has skipped."""

import json
from typing import Any

from mapreduce.tasks.blame import Blame, ExplainedError, brief, summary
from mapreduce.tasks.context import TaskContext

_LONGEST_ERROR = 300

Fault = BaseException | str
"""What a call raised, or how its process died."""


def describe_last(json_lines: bytes) -> str:
    if not json_lines:
        return ""
    entry = json.loads(json_lines.splitlines()[-1])
    place = f"key {entry['key']}" if "key" in entry else f"{entry['path']}, {entry['position']}"
    return f"{entry['error']}\nat {place}".encode(errors="backslashreplace").decode()


class SkippedRecords:
    def __init__(self, context: TaskContext, blame: Blame) -> None:
        assert context.stage_plan is not None
        self._step = context.spec.step_names()[context.stage_plan.step]
        self._limit = context.spec.faults.max_skipped_records
        self._blame = blame
        self._lines: list[bytes] = []
        self.unreadable = 0

    def __len__(self) -> int:
        return len(self._lines)

    def as_json_lines(self) -> bytes:
        return b"".join(self._lines)

    def add_record(self, path: str, position: str, fault: Fault) -> None:
        self._add({"path": path, "position": position}, f"at {path}, {position}", fault)

    def add_unreadable(self, path: str, position: str, fault: Fault) -> None:
        self.add_record(path, position, fault)
        self.unreadable += 1

    def add_key(self, key: Any, fault: Fault) -> None:
        self._add({"key": brief(key)}, f"in the reducer, at key {brief(key)}", fault)

    def _add(self, where: dict[str, str], place: str, fault: Fault) -> None:
        if len(self._lines) >= self._limit:
            last = (
                f"{fault}\n{place}"
                if isinstance(fault, str)
                else self._blame.describe(fault, place)
            )
            raise ExplainedError(
                f"more records failed than faults.maxSkippedRecords ({self._limit}) allows. "
                f"The last: {last}"
            )
        error = fault if isinstance(fault, str) else summary(fault)
        entry = {"step": self._step, **where, "error": error[:_LONGEST_ERROR]}
        line = json.dumps(entry, ensure_ascii=False)
        self._lines.append(line.encode(errors="backslashreplace") + b"\n")
