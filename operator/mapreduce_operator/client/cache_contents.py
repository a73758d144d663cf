"""What `mapreduce cache` shows and removes."""

import os
import time
from dataclasses import dataclass, field
from pathlib import Path

from mapreduce.cache.folder import FOLDER, CacheFolder
from mapreduce.cache.sweeping import cache_files, remove_unused, stages
from mapreduce.protocol.settings import Mounts
from mapreduce.spec.paths import INPUT_SCHEMES, Location
from mapreduce.storage import Storage
from mapreduce_operator.api.manifest import Manifest
from mapreduce_operator.api.resource import ManifestError
from mapreduce_operator.client.errors import CommandError
from mapreduce_operator.client.output_files import location_of
from mapreduce_operator.client.target import Target
from mapreduce_operator.local.request import NODE, LocalRequest


@dataclass
class CacheContents:
    files: int
    size: int
    ages: dict[tuple[str, str], float] = field(default_factory=dict)
    """For each job and step, the seconds since it last used the cache."""


class CacheAccess:
    def __init__(
        self, target: Target, source: Manifest | str, volumes: dict[str, Path], image: str | None
    ) -> None:
        self._target, self._image = target, image
        if isinstance(source, str):
            self.location = location = location_of(source)
            claims = {location.authority: str(volumes.get(location.authority, location.authority))}
            self._mounts = Mounts(str(Path.cwd()), claims)
        elif cache := source.job.spec.cache:
            request = LocalRequest(source.job, source.base, volumes)
            # The job's own settings say which store it uses.
            os.environ.update(request.environment)
            self.location, self._mounts = source.job.spec.locate(cache.path), request.mounts
        else:
            raise ManifestError("spec.cache: the job has none")
        if self.location.scheme in INPUT_SCHEMES:
            raise ManifestError(f"{self.location.scheme}:// cannot hold a cache")
        self._is_on_cluster = self.location.scheme == "pvc" and not (volumes or target.is_local)

    def contents(self) -> CacheContents:
        if self._is_on_cluster:
            return self._on_claim(remove=False)
        files = cache_files(folder := self._folder())
        used = sorted(stages(folder, files), key=lambda each: each[0])
        ages = {(entry.job, entry.step): time.time() - when for when, entry in used}
        return CacheContents(len(files), sum(file.size for file in files), ages)

    def clear(self, unused_seconds: float) -> CacheContents:
        """Gives what it has removed."""
        if not self._is_on_cluster:
            files = remove_unused(self._folder(), unused_seconds)
            return CacheContents(len(files), sum(file.size for file in files))
        if unused_seconds:
            raise CommandError("on a claim, only jobs remove entries by age: set cache.keepFor")
        return self._on_claim(remove=True)

    def _folder(self) -> CacheFolder:
        return CacheFolder(Storage(self._mounts, NODE), str(self.location), lambda: None)

    def _on_claim(self, *, remove: bool) -> CacheContents:
        from mapreduce_operator.client.cluster.claim_files import ClaimFiles

        jobs, where = self._target.cluster(), self.location
        claim = ClaimFiles(jobs.connection, jobs.namespace, self._image)
        folder = Location(where.scheme, where.authority, f"{where.path.rstrip('/')}/{FOLDER}")
        found = CacheContents(*claim.measure(folder))
        if remove:
            claim.remove(folder)
        return found
