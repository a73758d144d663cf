"""Which replica leads.

The Lease keeps replicas out of each other's way; it is the fence on each status write that makes
two leaders safe. So a leader that cannot reach the API server keeps its jobs going, and stops only
when it learns that another holds the Lease. Clocks are never compared between machines.

kopf's peering does not keep two replicas from leading, and the `kubernetes` package's election
makes calls that have no timeout.
"""

import asyncio
import contextlib
import logging
import time
from datetime import UTC, datetime

from mapreduce_operator.kube.apiserver.async_client import AsyncClient
from mapreduce_operator.kube.apiserver.client import ApiError
from mapreduce_operator.kube.apiserver.objects import LEASES, Json
from mapreduce_operator.kube.config import Config

log = logging.getLogger(__name__)


class Lease:
    def __init__(self, config: Config) -> None:
        self._config = config
        # One connection of its own: busy jobs cannot delay a renewal, nor a release overtake it.
        self._client = AsyncClient(timeout=config.lease_seconds / 2, connections=1)
        self._held: Json | None = None
        self._last_spec: Json = {}
        self._renewed = float("-inf")
        self.last_turn = time.monotonic()

    @property
    def certain(self) -> bool:
        """Whether no other replica can have taken over. Unfenced changes wait for this."""
        return time.monotonic() - self._renewed < self._config.lease_seconds

    async def acquire(self) -> None:
        seen, since = None, 0.0
        while True:
            self.last_turn = time.monotonic()
            try:
                lease = await self._read()
                if lease["spec"] != seen:
                    seen, since = lease["spec"], time.monotonic()
                duration = lease["spec"].get("leaseDurationSeconds", 0)
                # Under this pod's own name it was held by a process that is now dead.
                if _holder(lease) in ("", self._config.pod) or time.monotonic() - since > duration:
                    await self._renew(lease)
                    return
            except ApiError as error:
                log.warning("cannot take the Lease: %s", error)
                # The leader could not renew either, and gets a whole term to do so.
                seen = None
            await asyncio.sleep(1)

    async def hold(self) -> None:
        """Returns when another replica has the Lease."""
        while True:
            await asyncio.sleep(self._config.lease_seconds / 5)
            self.last_turn = time.monotonic()
            try:
                lease = self._held if self._held and self.certain else await self._read()
                if _holder(lease) not in ("", self._config.pod):
                    self._held = None
                    return
                await self._renew(lease)
            except ApiError as error:
                log.warning("cannot renew the Lease: %s", error)
                self._held = None

    async def release(self) -> None:
        self._renewed = float("-inf")
        with contextlib.suppress(ApiError):
            lease = await self._read()
            if _holder(lease) == self._config.pod:
                lease["spec"]["holderIdentity"] = ""
                await self._client.replace(LEASES, lease)

    async def _read(self) -> Json:
        """The Lease may be missing, since Argo CD syncs none. Replacing it then creates it."""
        namespace, name = self._config.namespace, self._config.name
        if lease := await self._client.get(LEASES, namespace, name):
            self._last_spec = lease["spec"]
        # Deleting it does not end its holder's term.
        return lease or {
            "metadata": {"namespace": namespace, "name": name},
            "spec": self._last_spec,
        }

    async def _renew(self, lease: Json) -> None:
        started = time.monotonic()
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        spec = lease["spec"] | {
            "holderIdentity": self._config.pod,
            "leaseDurationSeconds": self._config.lease_seconds,
            "renewTime": now,
        }
        if _holder(lease) != self._config.pod:
            spec |= {"acquireTime": now, "leaseTransitions": spec.get("leaseTransitions", 0) + 1}
        self._held = await self._client.replace(LEASES, lease | {"spec": spec})
        self._renewed, self._last_spec = started, spec


def _holder(lease: Json) -> str:
    return str(lease["spec"].get("holderIdentity", ""))
