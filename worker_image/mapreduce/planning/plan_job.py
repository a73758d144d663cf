"""A job's first task: fix its code and its input, and take its output folder."""

import contextlib
from collections.abc import Iterator
from posixpath import splitext

from mapreduce.errors import JobError
from mapreduce.formats.read.file_format import FileFormats
from mapreduce.output.opening import output_folder, recover_output, take_output
from mapreduce.planning.code_checks import fix_code, resolve_steps
from mapreduce.planning.finished_steps import drop_stale_steps
from mapreduce.planning.listing import Listing, no_files
from mapreduce.planning.misspelt_columns import misspelt_columns
from mapreduce.planning.path_list import listed_files
from mapreduce.protocol.plan import InputFile, JobPlan, pack
from mapreduce.protocol.work import Plan, PlanJob, Success
from mapreduce.spec import Input, JobSpec
from mapreduce.spec.paths import WEB_SCHEMES, Location
from mapreduce.storage import Storage
from mapreduce.task_context import TaskContext
from mapreduce.usercode.fingerprint import with_fingerprints
from mapreduce.usercode.loading import load

_MOST_WARNINGS = 4


def plan_job(work: PlanJob, context: TaskContext) -> Success:
    storage = Storage(
        context.settings.mounts,
        context.node,
        context.remote,
        work.topology.host_nodes,
        stamps=bool(context.spec.cache),
    )
    recover_output(context, storage, work.ended_owner)
    plan = make_plan(work, context, storage)
    # Last, so that a job that cannot start leaves no trace.
    take_output(context, storage, work.ended_owner)
    stale = drop_stale_steps(work, plan, output_folder(context, storage))
    warnings = list(storage.warnings)
    for field, path, source in _stored_inputs(context.spec):
        warnings += misspelt_columns(storage, field, path, source, plan.inputs[field])
    return Success(plan=Plan(pack(plan)), warnings=warnings[:_MOST_WARNINGS], stale=stale)


def make_plan(work: PlanJob, context: TaskContext, storage: Storage) -> JobPlan:
    spec, listing = context.spec, Listing(work, context, storage)
    output = spec.locate(spec.output.path)
    if spec.cache and storage.holds(str(output), cache := str(spec.locate(spec.cache.path))):
        raise JobError(f"cache.path ({cache}) may not be in output.path ({output})")

    for_commands = {
        field
        for field, step, source in spec.all_inputs()
        if spec.steps and spec.steps[step].mapper_command(source)
    }
    inputs = {}
    for field, path, source in _stored_inputs(spec):
        apart = f"{field}.path ({path}) and output.path ({output}) may not contain each other"
        location = spec.locate(source.path)
        if source.path_list:
            names = spec.locate(source.path_list)
            inputs[field] = listed_files(
                field, names, location, listing, storage, context.progress.tick
            )
            if inside := storage.first_within(inputs[field], str(output)):
                raise JobError(f"{field}.list names {inside}, which is in output.path")
        elif location.scheme in WEB_SCHEMES:
            inputs[field] = _web_file(f"{field}.path", location, storage)
        elif storage.overlaps(path, str(output)):
            raise JobError(apart)
        else:
            inputs[field] = listing.input_files(field, path, source.copies)
        if storage.has_linked_to(str(output)):
            raise JobError(f"{apart}, and a link in the input leads to the output")
        _check_input(field, path, source, inputs[field], is_for_command=field in for_commands)
        context.progress.tick()

    files = {}
    for name, path in (spec.files or {}).items():
        field, location = f"files.{name}", spec.locate(path)
        if location.scheme in WEB_SCHEMES:
            files[name] = _web_file(field, location, storage)
        else:
            files[name] = listing.side_files(field, str(location))
        if not files[name]:
            raise no_files(field, str(location))

    code = fix_code(context)
    steps = [step.to_manifest() for step in resolve_steps(context, code, files)]
    bound_to = work.topology.claim_nodes.get(output.authority, "") if output.scheme == "pvc" else ""
    plan = JobPlan(code, steps, inputs, files, output_node=bound_to)
    # The code may have put a relative folder on `sys.path`.
    with contextlib.chdir(load(context, code, files).working_folder):
        return with_fingerprints(spec, plan)


def _stored_inputs(spec: JobSpec) -> Iterator[tuple[str, str, Input]]:
    for field, _, source in spec.all_inputs():
        location = spec.locate(source.path)
        if location.scheme != "step":
            yield field, str(location), source


def _web_file(field: str, location: Location, storage: Storage) -> list[InputFile]:
    if file := storage.find(location):
        return [file]
    raise JobError(f"{field}: {location} was not found. A URL names one file; for more, use list")


def _check_input(
    field: str, path: str, source: Input, files: list[InputFile], *, is_for_command: bool
) -> None:
    """Refuse now what a later step would otherwise find only after hours of work."""
    if not path.startswith("node://") and (source.nodes or source.node_selector or source.copies):
        raise JobError(f"{field}: nodes, nodeSelector and copies apply only to node:// paths")
    formats = FileFormats(source)
    try:
        names = {file.path: formats.of(file.path).name for file in files}
    except JobError as error:
        raise JobError(f"{field}: {error}") from None
    if is_for_command or source.format or source.reader:
        return
    # A README among tables would otherwise become records.
    by_format = {names[file.path]: file.path for file in reversed(files) if file.size}
    if (text := by_format.pop("text", None)) and by_format:
        name, table = min(by_format.items())
        raise JobError(
            f"{field}: by their extensions {table} is {name} and {text} is plain text: narrow the "
            f"path, as with *{splitext(table)[1]}, or set format to read every file in one way"
        )
