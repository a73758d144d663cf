"""Finds the files of a job's output, wherever they are."""

import os
import tarfile
from collections.abc import Generator
from pathlib import Path, PurePosixPath
from posixpath import join
from typing import IO, TYPE_CHECKING, cast

from mapreduce.protocol.s3_access import S3Access, s3_accesses
from mapreduce.protocol.settings import Mounts
from mapreduce.spec.paths import WEB_SCHEMES, Location
from mapreduce.storage import Storage
from mapreduce_operator.api.resource import ManifestError, MapReduceJob
from mapreduce_operator.client.errors import CommandError, NoSuchJobError, refuse_on_windows
from mapreduce_operator.client.local_runs import LocalRuns
from mapreduce_operator.client.run_paths import RunPaths
from mapreduce_operator.client.target import Target, names_a_manifest
from mapreduce_operator.client.terminal import say
from mapreduce_operator.local.request import NODE, LocalRequest

if TYPE_CHECKING:
    from mapreduce_operator.client.cluster.claim_files import ClaimFiles

_ENDPOINTS = {"AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"}

OpenedFiles = Generator[tuple[str, IO[bytes]], None, None]


def location_of(text: str) -> Location:
    try:
        return Location.parse(text)
    except ValueError as error:
        raise ManifestError(str(error)) from None


def files_of_job(target: Target, name: str, image: str | None) -> OpenedFiles:
    try:
        source, job = target.find(name)
    except NoSuchJobError as error:
        if os.path.exists(name) and not names_a_manifest(name):
            raise CommandError(f"{error}\nFor the path of that name, write ./{name}") from None
        raise
    if job.phase != "Succeeded":
        raise CommandError(f"{job.name} has no output, because its phase is {job.phase}")
    stored = MapReduceJob.from_manifest(job.resource)
    spec = stored.spec
    output = spec.locate(spec.output.path)
    if spec.output.format == "files":
        raise CommandError(
            f"{job.name} wrote a file for each pair, and no parts: give cat a path in {output}"
        )
    if isinstance(source, LocalRuns):
        paths = RunPaths.of(job.resource)
        # The job's own settings say which store it wrote to.
        os.environ.update(LocalRequest(stored, Path(paths.base)).environment)
        mounts = Mounts(paths.base, paths.claims, s3=s3_accesses(spec, {}))
        return files_in_storage(mounts, output, is_output=True)
    if not output.scheme:
        raise CommandError(f"{output} is inside the job's pods, where this command cannot read")
    if output.scheme != "pvc":
        mounts = Mounts(str(Path.cwd()), s3={"s3://": _access_from_here(stored, output)})
        return files_in_storage(mounts, output, is_output=True)
    from mapreduce_operator.client.cluster.claim_files import ClaimFiles

    claim = ClaimFiles(source.connection, job.namespace, image, spec.workers)
    return _files_on_claim(claim, output, is_output=True)


def _access_from_here(job: MapReduceJob, output: Location) -> S3Access | None:
    """Anyone may have written a job on a cluster, so it never says where credentials are sent."""
    own = job.spec.output.s3
    if own and own.secret:
        return S3Access(secret=own.secret, requester_pays=own.requester_pays)
    theirs = {variable.get("name") for variable in job.spec.workers.env or []} & _ENDPOINTS
    theirs |= {own.endpoint} if own and own.endpoint else set()
    if output.scheme == "s3" and theirs and not (_ENDPOINTS | {"AWS_PROFILE"}) & os.environ.keys():
        raise CommandError(
            f"{output} is on the job's own S3 server: set AWS_ENDPOINT_URL to its address from here"
        )
    return S3Access(requester_pays=own.requester_pays) if own else None


def files_at(target: Target, path: str, image: str | None) -> OpenedFiles:
    location = location_of(path)
    if location.scheme != "pvc" or target.is_local:
        claims = {location.authority: str(Path.cwd() / location.authority)}
        return files_in_storage(
            Mounts(str(Path.cwd()), claims, {"/": "/"}), location, is_output=False
        )
    from mapreduce_operator.client.cluster.claim_files import ClaimFiles

    jobs = target.cluster()
    claim = ClaimFiles(jobs.connection, jobs.namespace, image)
    return _files_on_claim(claim, location, is_output=False)


def files_in_storage(mounts: Mounts, location: Location, *, is_output: bool) -> OpenedFiles:
    if location.scheme in ("", "pvc", "node"):
        refuse_on_windows("printing files that are on this machine")
    storage = Storage(mounts, NODE)
    store, inner = storage.locate(str(location))
    if location.scheme in WEB_SCHEMES:
        files = list(filter(None, [storage.find(location)]))
    else:
        files = storage.list(str(location))
    if not files and not is_output:
        raise CommandError(f"no files found at {location}")
    is_folder = "*" not in inner and location.scheme not in WEB_SCHEMES and not store.stat(inner)
    if is_folder and store.stat(join(inner, "_SUCCESS")) is None:
        _report_incomplete(location, is_output, files[0].path if files else "")
    for file in files:
        if not is_output or _is_part(file.path):
            with storage.open(file) as content:
                yield file.path, cast(IO[bytes], content)


def _files_on_claim(claim: "ClaimFiles", location: Location, *, is_output: bool) -> OpenedFiles:
    with (
        claim.reading(location, only_data=True) as stream,
        tarfile.open(fileobj=stream, mode="r|") as archive,
    ):
        member = archive.next()
        if member is not None and member.isdir():
            member = archive.next()
            if member is None or member.name != "_SUCCESS":
                # The first file's name tells output from a folder of input.
                while member is not None and member.isdir():
                    member = archive.next()
                _report_incomplete(location, is_output, member.name if member else "")
        while member is not None:
            wanted = _is_part(member.name) if is_output else not member.name.endswith("_SUCCESS")
            if wanted and (content := archive.extractfile(member)):
                yield member.name, content
            member = archive.next()


def _is_part(path: str) -> bool:
    return PurePosixPath(path).name.startswith("part-")


def _report_incomplete(location: Location, is_output: bool, first_file: str) -> None:
    if is_output:
        raise CommandError(f"{location} has no _SUCCESS: it was removed, or is being replaced")
    if not first_file or _is_part(first_file):
        say(f"note: {location} has no _SUCCESS, so it may be incomplete")
