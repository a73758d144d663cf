"""What a job's code can know of the task that runs it.

Write `task.input_path` where it is needed: `from mapreduce.task import input_path` would keep the
value that it had at import.
"""

from collections.abc import Mapping

from mapreduce.counting import count

__all__ = ["attempt", "count", "id", "input_path", "params", "previous", "round"]

params: Mapping[str, str] = {}
"""The manifest's `params`. They are in place before the code is imported."""

input_path: str | None = None
"""The file of the record being mapped, as the manifest would name it. None in a reducer."""

id: str = ""
"""The task's name, such as `s0-map-00003`. All its attempts share it."""

attempt: int = 0
"""0 for a task's first attempt. A backup counts."""

round: int = 0
"""0 for the first round of a step with `repeat`, and in every other step."""

previous: Mapping[str, int] = {}
"""The counters of the round or step before. One that was never counted reads as 0."""
