"""What a failed job is run again with. `cluster/submit.py` does the rest on a cluster."""

from dataclasses import replace
from pathlib import Path

from mapreduce_operator.api.manifest import Manifest, job_with_params, read_manifest
from mapreduce_operator.client.errors import CommandError
from mapreduce_operator.client.job_source import FoundJob
from mapreduce_operator.client.run_locally import RunSettings
from mapreduce_operator.client.run_paths import RunPaths
from mapreduce_operator.client.terminal import say
from mapreduce_operator.client.with_cache import with_cache


def corrected_manifest(job: FoundJob, file: Path | None) -> Manifest | None:
    if job.phase != "Failed":
        raise CommandError(f"only a failed job can be retried, and {job.name} is {job.phase}")
    # Finished steps used these parameters and this cache, which may have come from flags.
    params = job.spec.get("params", {})
    corrected = replace(read_manifest(file, params), added_params=()) if file else None
    if corrected and not corrected.job.spec.cache:
        corrected = with_cache(corrected, job.spec.get("cache"), is_local=False)
    if corrected and params:
        say(f"keeping the failed job's params: {', '.join(map('='.join, params.items()))}")
    return corrected


def local_retry(job: FoundJob, corrected: Manifest | None) -> tuple[Manifest, RunSettings]:
    paths = RunPaths.of(job.resource)
    stored = Manifest(job_with_params(job.resource, {}), Path(paths.base), [])
    volumes = {claim: Path(folder) for claim, folder in paths.claims.items()}
    return corrected or stored, RunSettings(volumes, stored.job.spec.workers.count, retry=True)
