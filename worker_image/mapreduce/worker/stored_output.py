"""A worker's way to the map output that is in the output's store."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from functools import cached_property

from mapreduce.errors import DamagedMapOutputError
from mapreduce.output.bundles import BundleFolder
from mapreduce.output.output_folder import OutputFolder
from mapreduce.output.stage_files import FAILURES
from mapreduce.protocol.bundles import Bundle, BundleFile
from mapreduce.protocol.intermediates import SegmentHeader
from mapreduce.storage import Storage
from mapreduce.worker.identity import WorkerIdentity
from mapreduce.worker.job_view import JobView


class StoredOutput:
    def __init__(self, identity: WorkerIdentity, view: Callable[[], JobView | None]) -> None:
        self._identity, self._view = identity, view
        self.bundles: dict[str, Bundle] = {}
        self.changed = asyncio.Event()

    def update(self, changes: dict[str, Bundle | None], *, replace: bool) -> None:
        known = changes if replace else self.bundles | changes
        self.bundles = {name: bundle for name, bundle in known.items() if bundle}
        self.changed.set()
        self.changed = asyncio.Event()

    def write(self, file: BundleFile) -> None:
        """This blocks."""
        BundleFolder(self._output, file.stage).write(file.name, file.data)

    async def read(
        self, bundle: Bundle, partition: int
    ) -> AsyncIterator[bytes | list[SegmentHeader]]:
        """A partition's segments as one byte stream, and last their headers."""
        with suppress(*FAILURES):
            folder = await asyncio.to_thread(lambda: BundleFolder(self._output, bundle.stage))
            offset, headers = await asyncio.to_thread(folder.locate, bundle.name, partition)
            end = offset + sum(header.length for header in headers)
            while offset < end:
                data = await asyncio.to_thread(folder.read, bundle.name, offset, end - offset)
                offset += len(data)
                yield data
            yield headers
            return
        raise DamagedMapOutputError(bundle.maps[0])

    @cached_property
    def _output(self) -> OutputFolder:
        view, settings = self._view(), self._identity.settings
        assert view is not None
        path = str(view.spec.locate(view.spec.output.path))
        store, folder = Storage(settings.mounts, self._identity.node).locate(path)
        return OutputFolder(store, folder, settings.job.uid, lambda: None)
