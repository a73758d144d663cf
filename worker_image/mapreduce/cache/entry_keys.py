"""An entry's key: a digest of all that its work depends on, and of nothing else.

A stored file is known by its path and version. An earlier step's file is known by its content,
because a function need not give the same twice, and because its number moves as the input grows.
"""

import hashlib
import io
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

import msgspec

from mapreduce.cache.entries import VERSION, LastRun
from mapreduce.formats.pairs import PairsWriter
from mapreduce.formats.read.folder_fields import folder_fields
from mapreduce.output.opening import output_format
from mapreduce.output.parts import what_stage_writes
from mapreduce.protocol.intermediates import ReduceInput
from mapreduce.protocol.known_columns import KnownColumn
from mapreduce.protocol.plan import Fingerprint, InputFile, Split
from mapreduce.protocol.work import AttemptId, Success, TaskKind
from mapreduce.task_context import TaskContext
from mapreduce.usercode.fingerprint import (
    OPERATIONS,
    PARTITIONS,
    is_about_input,
    of_calls,
    without_call_fields,
)
from mapreduce.usercode.task_facts import INPUT_PATH, JOB, PREVIOUS, TASK_ID
from mapreduce.usercode.unseen_reads import Digests, params_in_doubt, values_for

_WHERE_TO_WRITE = ("path", "ifExists", "s3")


def key_of(*content: object) -> str:
    encoded = msgspec.msgpack.encode((VERSION, content), order="sorted")
    return hashlib.sha256(encoded).hexdigest()[:32]


class MapEntryKeys(NamedTuple):
    task: str
    pairs: str


class EntryKeys:
    """The keys of `context.plan`. Only `map_task` needs it to have splits."""

    def __init__(self, context: TaskContext) -> None:
        assert context.job_plan is not None
        self._context, self._spec, self._plan = context, context.spec, context.plan
        plan = context.plan
        self._step = context.job_plan.steps[plan.step]
        self._patterns = [str(self._spec.locate(source["path"])) for source in plan.inputs]
        self._is_read_later, self._may_be_last = what_stage_writes(context)
        self._stage = self._spec.step_names()[plan.step], plan.round
        self.code = self._code(context.job_plan.fingerprints[plan.step])
        self._map_side = key_of(self._stage, self.code.map)
        self._calls = key_of(self._stage, of_calls(self.code.map))
        self._readings = [
            key_of(without_call_fields(source) | {"path": None, "list": None})
            for source in plan.inputs
        ]
        self.code.map.update((f"`inputs[{n}]`", how) for n, how in enumerate(self._readings))

    def _code(self, step: Fingerprint) -> Fingerprint:
        """The step's fingerprint, less what its input holds and where its output goes."""
        context, spec, plan = self._context, self._spec, self._plan
        facts = {
            PREVIOUS: plan.previous_counters,
            TASK_ID: plan.stage,
            JOB: (plan.stage, context.settings.job.name, str(spec.locate(spec.output.path))),
        }
        mapping, reducing, writing = (
            {
                name: key_of(facts[name]) if name in facts else aspect
                for name, aspect in side.items()
            }
            for side in (step.map, step.reduce, step.output)
        )
        mapping = {name: aspect for name, aspect in mapping.items() if not is_about_input(name)}
        reducing[PARTITIONS] = mapping.pop(PARTITIONS, "")
        writing["`repeat`"] = key_of(self._is_read_later, self._may_be_last)
        if self._may_be_last:
            form, fields = output_format(context), spec.output.to_manifest()
            how = {name: value for name, value in fields.items() if name not in _WHERE_TO_WRITE}
            writing["`output`"] = key_of(how, type(form).__name__, form.extension)
        return Fingerprint(mapping, reducing, writing if self._may_be_last else {})

    def last_run(self, inputs: Iterable[list[InputFile]]) -> LastRun:
        written = [
            each.path for _, step, each in self._spec.all_inputs() if step == self._plan.step
        ]
        identities: dict[str, str] = {}
        for path, pattern, files in zip(written, self._patterns, inputs, strict=True):
            name = f"the input `{path}`"
            listed = [(_version(file), file.nodes, file.hdfs_blocks) for file in files]
            identities[name] = key_of(identities.get(name), pattern, listed)
        return LastRun(self.code, identities)

    def last_run_keys(self) -> list[str]:
        """A job is known by its name or, as a schedule's jobs have new ones, by what it reads."""
        paths = [source.path for _, _, source in self._spec.all_inputs()]
        return [key_of(self._stage, known) for known in (self._context.settings.job.name, paths[0])]

    def stage(self, now: LastRun) -> str:
        return key_of(self._stage, self.code, list(now.inputs.values()), self._columns)

    def map_task(self, index: int) -> MapEntryKeys:
        plan, split = self._plan, self._plan.splits[index]
        pieces = [
            (self._identity(split, plan.files[piece.file]), piece.start, piece.end)
            for piece in split.pieces
        ]
        mapper = plan.inputs[split.input].get("mapper") or self._step.get("mapper") or {}
        # Batches of pairs take known types, and the first task stands in for an input of no rows.
        typed = (self._columns, index == 0 and self._has_no_rows) if "batchSize" in mapper else None
        task_number = self._task_number(index) if {TASK_ID, JOB} & self.code.map.keys() else None
        pairs = key_of(self._calls, self._reading(split.input), pieces, typed, task_number)
        task = key_of(pairs, self._map_side if plan.partitions else self._writing(index))
        return MapEntryKeys(task, pairs)

    def keeps_pairs(self, index: int) -> bool:
        """Only where they can spare the user's code. A pipeline has only one kind of reducer."""
        source = self._plan.inputs[self._plan.splits[index].input]
        mapper = source.get("mapper") or self._step.get("mapper") or {}
        has_code = mapper.keys() & {"function", "command"} or source.get("reader")
        return bool(has_code) and OPERATIONS not in self.code.map

    def as_now(self, read: Iterable[str], kind: TaskKind, index: int) -> Digests:
        """What a task would find that read these, which its key does not have."""
        if not (names := list(read)):
            return {}
        plan = self._plan
        values = values_for(self._spec, plan, AttemptId(plan.stage, kind, index, 0))
        if kind is not TaskKind.REDUCE:
            files = (plan.files[piece.file] for piece in plan.splits[index].pieces)
            values[INPUT_PATH] = key_of([file.label for file in files])
        return {name: values.get(name, "") for name in names}

    def unseen(self) -> str:
        """What, with the stage's key, decides all that its tasks could read."""
        params = self._spec.params, params_in_doubt(self._spec)
        return key_of(params, self._plan.previous_counters, self._plan.stage)

    def reduce_task(self, index: int, fetched: ReduceInput) -> str:
        segments = [(segment.length, segment.checksum) for segment in fetched.segments]
        read = segments, fetched.skipped, _without_stages(fetched.columns)
        task_number = self._task_number(index) if JOB in self.code.reduce else index
        return key_of(self._map_side, self.code.reduce, read, task_number, self._writing(index))

    def skipping(self, split: Split | None = None) -> str:
        """What matters only to work that skipped records: other settings might have spared them."""
        calls = [each.get("mapper") for each in (self._step, *self._plan.inputs)]
        names = [self._plan.files[piece.file].name for piece in split.pieces] if split else []
        reducer = None if split else self._step.get("reducer")
        return key_of(self._spec.faults.task_timeout, calls, reducer, names)

    def holds(self, kept: Success, skipping: str, split: Split | None = None) -> bool:
        """Whether what it skipped, under the settings `skipping`, would be skipped now."""
        if not (skipped := kept.counts.skipped_records if kept.counts else 0):
            return True
        return skipped <= self._spec.faults.max_skipped_records and skipping == self.skipping(split)

    def _reading(self, number: int) -> object:
        """Not the input's number, since a moving window hands each day on to the input before."""
        pattern = self._patterns[number]
        # What two inputs share is mapped for each, as a function may give something unique.
        which = number if pattern.startswith("step://") else self._patterns[:number].count(pattern)
        return self._readings[number], which, len(self._patterns) > 1

    def _identity(self, split: Split, file: InputFile) -> object:
        if file.label:
            return _version(file), file.label if INPUT_PATH in self.code.map else None
        return _version(file), list(folder_fields(self._patterns[split.input], file.path))

    def _task_number(self, index: int) -> object:
        return index, len(self._plan.splits), self._plan.partitions

    def _writing(self, index: int) -> object:
        if not self._may_be_last:
            return "pairs"
        return self.code.output, self._columns, index if TASK_ID in self.code.output else None

    @cached_property
    def _columns(self) -> object:
        return _without_stages(self._plan.known_columns)

    @cached_property
    def _has_no_rows(self) -> bool:
        PairsWriter(empty := io.BytesIO()).close()
        return all(file.size == empty.tell() for file in self._plan.files)


def _version(file: InputFile) -> object:
    """A step that was sealed before the job had a cache has no stamps, but has random paths."""
    if file.label:
        return file.stamp or file.path
    return file.path, file.query, file.size, file.version, file.stamp


def _without_stages(columns: list[KnownColumn]) -> object:
    """A retry, or another number of rounds, gives a stage another number."""
    return [(each.index, each.name, each.schema, each.is_current) for each in columns]
