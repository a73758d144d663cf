"""Events about one object. Unlike kopf's, they are limited, so that a job cannot flood etcd."""

import logging
import time
from datetime import UTC, datetime

from mapreduce_operator.kube.apiserver.async_client import AsyncClient
from mapreduce_operator.kube.apiserver.client import ApiError
from mapreduce_operator.kube.apiserver.objects import EVENTS, Json
from mapreduce_operator.kube.background import spawn
from mapreduce_operator.master.platform_messages import HEAVY_KEY, Announcement

log = logging.getLogger(__name__)

_BURST = 5
_SECONDS_PER_EVENT = 30
_LONGEST_MESSAGE = 1024


class EventThrottle:
    """A token bucket for each reason, so that a flood of one does not hide the others."""

    def __init__(self) -> None:
        self._full_at: dict[str, float] = {}

    def take(self, reason: str, now: float) -> bool:
        full_at = max(self._full_at.get(reason, now), now) + _SECONDS_PER_EVENT
        if full_at - now > _BURST * _SECONDS_PER_EVENT:
            return False
        self._full_at[reason] = full_at
        return True


class EventRecorder:
    def __init__(self, client: AsyncClient, subject: Json) -> None:
        self._client = client
        self._subject = {key: subject[key] for key in ("apiVersion", "kind")} | {
            key: subject["metadata"][key] for key in ("namespace", "name", "uid")
        }
        self._limiter = EventThrottle()

    def record(self, announcement: Announcement) -> None:
        if announcement.reason == HEAVY_KEY:
            return  # Logs and Events are often collected for people who may not read the job.
        if self._limiter.take(announcement.reason, time.monotonic()):
            level = logging.WARNING if announcement.warning else logging.INFO
            context = {"object": self._subject, "reason": announcement.reason}
            log.log(level, "%s", announcement.message[:_LONGEST_MESSAGE], extra=context)
            spawn(self._post(announcement))

    async def _post(self, announcement: Announcement) -> None:
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        event = {
            "metadata": {"namespace": self._subject["namespace"], "generateName": "mapreduce-"},
            "involvedObject": self._subject,
            "type": "Warning" if announcement.warning else "Normal",
            "reason": announcement.reason,
            "message": announcement.message[:_LONGEST_MESSAGE],
            "source": {"component": "mapreduce-operator"},
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        }
        try:
            await self._client.create(EVENTS, event)
        except ApiError as error:
            log.warning("an Event was dropped: %s", error, extra={"object": self._subject})
