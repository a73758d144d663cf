"""The time before each line of a worker's log, by which several logs are put in order.

On a cluster the kubelet adds it. On one machine the worker does, in the same form.
"""

import re
from datetime import UTC, datetime

_TIME = re.compile(r"(\d{4}-\d\d-\d\dT[\d:.]+(?:Z|[+-]\d\d:\d\d)) ")


def time_prefix() -> bytes:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ ").encode()


def split_time(line: str) -> tuple[str, str]:
    """The time, which is empty if the line has none, and what was printed."""
    found = _TIME.match(line)
    return (found[1], line[found.end() :]) if found else ("", line)
