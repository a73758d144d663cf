"""Requests to stores other than S3: what an answer means for a job, and when to ask again."""

import logging
import random
import time
from collections.abc import Callable

from mapreduce.errors import InfrastructureError, JobError
from mapreduce.spec.paths import without_queries
from mapreduce.storage.object_store import DeniedError
from mapreduce.storage.store import Result, VersionError

TIMEOUT = (10, 60)
"""Seconds to connect, and to wait for more of an answer."""
PAUSES = (0.5, 1, 2, 4, 8, 16)
_LONGEST_PAUSE = 60


class TransientError(InfrastructureError):
    """Throttling or a dropped connection. `pause` is how many seconds the server asked for."""

    def __init__(self, message: str, pause: float = 0) -> None:
        super().__init__(without_queries(message))
        self.pause = pause


def failure(status: int, message: str, needed: str, pause: float = 0) -> Exception:
    """The error for an HTTP status. `needed` says which right a refused request lacks."""
    message = without_queries(message)
    if status in (404, 410):
        return FileNotFoundError(message)
    if status in (304, 412):
        return VersionError(message)
    if status in (401, 403):
        return DeniedError(f"{message}. {needed}")
    if status in (408, 409, 429) or 501 != status >= 500:
        return TransientError(message, pause)
    return JobError(message)


def retrying(request: Callable[[], Result]) -> Result:
    # The module's own generator is the job's, which may have seeded it.
    chance = random.SystemRandom()
    for pause in PAUSES:
        try:
            return request()
        except TransientError as error:
            time.sleep(max(pause * chance.uniform(0.5, 1.5), min(error.pause, _LONGEST_PAUSE)))
    return request()


def _drop_queries(record: logging.LogRecord) -> bool:
    record.msg, record.args = without_queries(record.getMessage()), ()
    return True


# A job that turns on debug logging would print every URL, with its signature.
logging.getLogger("urllib3.connectionpool").addFilter(_drop_queries)
