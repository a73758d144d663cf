"""Where a command runs: its folder and its environment."""

import os
import re
import shutil
import sys
import tarfile
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mapreduce.errors import JobError
from mapreduce.output.side_output import side_output_folder
from mapreduce.protocol.settings import SECRET_VARIABLE, SETTINGS_VARIABLE
from mapreduce.protocol.work import AttemptId, TaskKind
from mapreduce.spec.streaming import Archive, Streaming
from mapreduce.task_context import TaskContext
from mapreduce.usercode.digest import digest
from mapreduce.usercode.loading import MAIN_FILE, load
from mapreduce.usercode.once_per_worker import fill_once
from mapreduce.usercode.task_facts import JOB, is_about_the_job, param_aspect

_OLD_NAMES = {
    "mapreduce_job_id": "mapred_job_id",
    "mapreduce_job_name": "mapred_job_name",
    "mapreduce_job_maps": "mapred_map_tasks",
    "mapreduce_job_reduces": "mapred_reduce_tasks",
    "mapreduce_task_id": "mapred_tip_id",
    "mapreduce_task_attempt_id": "mapred_task_id",
    "mapreduce_task_ismap": "mapred_task_is_map",
    "mapreduce_task_partition": "mapred_task_partition",
    "mapreduce_map_input_file": "map_input_file",
    "mapreduce_map_input_start": "map_input_start",
    "mapreduce_map_input_length": "map_input_length",
    "mapreduce_output_fileoutputformat_outputdir": "mapred_output_dir",
    "mapreduce_task_output_dir": "mapred_work_output_dir",
}
# The workers' image sets PYTHONUNBUFFERED, with which a script makes a system call for each print.
_WITHHELD = (SECRET_VARIABLE, SETTINGS_VARIABLE, "PYTHONUNBUFFERED")


class CommandEnvironment:
    def __init__(self, context: TaskContext, settings: Streaming, attempt: AttemptId) -> None:
        assert context.job_plan is not None
        self._context, self._settings, self._attempt = context, settings, attempt
        self._plan = context.job_plan
        self._code = load(context, self._plan.code, self._plan.files)
        self._input: dict[str, object] = {}
        self.input_path = ""

    def set_input(self, path: str, start: int, length: int) -> None:
        self.input_path = path
        self._input = {
            "mapreduce_map_input_file": self._as_hadoop_names(path),
            "mapreduce_map_input_start": start,
            "mapreduce_map_input_length": length,
        }

    def to_adopt(self) -> dict[str, object]:
        """The variables that a helper, which has no plan, cannot make for itself."""
        plan = self._context.plan
        counts = {"mapreduce_job_maps": len(plan.splits), "mapreduce_job_reduces": plan.partitions}
        return self._input | counts

    def adopt(self, path: str, variables: dict[str, object]) -> None:
        self.input_path, self._input = path, variables

    @contextmanager
    def folder(self) -> Iterator[Path]:
        """The command's own, so that files it writes meet no other task's."""
        shared = self._shared_folder()
        side_output_folder(self._context).mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(
            dir=self._context.attempt_folder.absolute(), ignore_cleanup_errors=True
        ) as own:
            for child in shared.iterdir():
                Path(own, child.name).symlink_to(child)
            yield Path(own)

    def variables(self, folder: Path) -> dict[str, str]:
        variables = {name: value for name, value in os.environ.items() if name not in _WITHHELD}
        for name, text in (self._context.spec.params or {}).items():
            if self._may_read(param_aspect(name)):
                variables[re.sub("[^A-Za-z0-9]", "_", name)] = text
        for name, value in (self._task_variables() | self._input).items():
            if self._may_read(JOB) or not is_about_the_job(name):
                variables[name] = variables[_OLD_NAMES[name]] = str(value)
        variables |= self._settings.env or {}
        programs = [str(folder), variables.get("PATH", os.defpath)]
        if packages := self._code.packages:
            # Requirements were installed for this Python, so `python` must be this one.
            programs[1:1] = [os.path.dirname(sys.executable), str(packages / "bin")]
            libraries = filter(None, [variables.get("PYTHONPATH"), str(packages)])
            variables["PYTHONPATH"] = os.pathsep.join(libraries)
        return variables | {"PATH": os.pathsep.join(programs)}

    def _may_read(self, aspect: str) -> bool:
        """Nothing shows what a program reads, so it gets only what the cache's keys have."""
        if not self._context.spec.cache:
            return True
        step = self._plan.fingerprints[self._context.plan.step]
        return aspect in (step.reduce if self._attempt.kind == TaskKind.REDUCE else step.map)

    def _task_variables(self) -> dict[str, object]:
        context, attempt = self._context, self._attempt
        is_map = attempt.kind != TaskKind.REDUCE
        # Scripts take these apart, so they have Hadoop's shape.
        job = f"{int(digest(context.settings.job.uid), 16) % 10**13}_{attempt.stage + 1:04d}"
        task_id = f"{job}_{'m' if is_map else 'r'}_{attempt.index:06d}"
        output = str(context.spec.locate(context.spec.output.path))
        return {
            "mapreduce_job_id": f"job_{job}",
            "mapreduce_job_name": context.settings.job.name,
            "mapreduce_job_maps": len(context.plan.splits),
            "mapreduce_job_reduces": context.plan.partitions,
            "mapreduce_task_id": f"task_{task_id}",
            "mapreduce_task_attempt_id": f"attempt_{task_id}_{attempt.number}",
            "mapreduce_task_ismap": str(is_map).lower(),
            "mapreduce_task_partition": attempt.index,
            "mapreduce_output_fileoutputformat_outputdir": self._as_hadoop_names(output),
            "mapreduce_task_output_dir": f"file:{side_output_folder(context)}",
        }

    def _as_hadoop_names(self, path: str) -> str:
        if "://" in path:
            return path
        base = self._context.settings.mounts.base
        return "file:" + os.path.normpath(os.path.join(base, os.path.expanduser(path)))

    def _shared_folder(self) -> Path:
        archives = self._settings.archives or []

        def fill(folder: Path) -> None:
            shutil.copytree(
                self._code.working_folder, folder, copy_function=os.link, dirs_exist_ok=True
            )
            code = self._plan.code
            # Packed for a cluster, code.file has this name, so it has it here too.
            main = {MAIN_FILE: code.contents[code.module]} if code.contents else {}
            for name, source in (main | code.contents).items():
                if not (folder / name).exists():
                    (folder / name).parent.mkdir(parents=True, exist_ok=True)
                    (folder / name).write_bytes(source)
                    (folder / name).chmod(0o755)
            for archive in archives:
                _unpack(folder, archive)
                self._context.progress.tick()

        content = self._plan.files, self._plan.code, [each.to_manifest() for each in archives]
        folder = Path(self._context.settings.scratch, "commands", digest(content))
        return fill_once(folder.absolute(), fill, self._context.progress.tick)


def _unpack(root: Path, archive: Archive) -> None:
    file, target = root / archive.file, root / archive.folder
    if not file.is_file():
        raise JobError(f"streaming.archives: {archive.file} is neither in files nor in the code")
    try:
        with file.open("rb") as packed:
            if target == file:
                file.unlink()
            if tarfile.is_tarfile(packed):
                with tarfile.open(fileobj=packed) as tar:
                    # Unlike "data", this keeps a virtual environment's link to its interpreter.
                    tar.extractall(target, filter="tar")
                return
            with zipfile.ZipFile(packed) as zipped:
                for member in zipped.infolist():
                    os.chmod(zipped.extract(member, target), 0o755)
    except (tarfile.TarError, zipfile.BadZipFile, EOFError, FileExistsError) as error:
        raise JobError(f"streaming.archives: cannot unpack {archive.file}: {error}") from None
