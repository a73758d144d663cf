"""Files that a command leaves in `$mapreduce_task_output_dir`, to be committed beside the parts."""

import re
from pathlib import Path

from mapreduce.errors import JobError
from mapreduce.task_context import TaskContext

_RESERVED = re.compile(r"(?:^|/)part-[0-9]{5}|^(?:_SUCCESS|_temporary|_skipped)(?:/|$)")


def side_output_folder(context: TaskContext) -> Path:
    return context.attempt_folder.absolute() / "side-output"


def side_output(context: TaskContext) -> dict[str, Path]:
    """Each file by its name in the job's output."""
    folder = side_output_folder(context)
    files = {p.relative_to(folder).as_posix(): p for p in sorted(folder.rglob("*")) if p.is_file()}
    for name in filter(_RESERVED.search, files):
        raise JobError(f"$mapreduce_task_output_dir holds {name}, a name that the job itself uses")
    return files


def refuse_side_output(context: TaskContext) -> None:
    """For a task that writes no part, and whose files would otherwise be lost in silence."""
    for name in side_output(context):
        raise JobError(
            f"a command wrote {name} in $mapreduce_task_output_dir, which is committed only for "
            "the tasks that write the job's parts: the last step's reducers, or its mappers if it "
            "has none"
        )
