"""Writing one attempt's output, and the receipt with which a commit finds it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property, partial
from pathlib import Path
from posixpath import join
from typing import Any, BinaryIO, cast

from mapreduce.errors import JobError, RecordError
from mapreduce.formats.write.files_output import FilesFormat
from mapreduce.formats.write.format import OutputFormat, Writer
from mapreduce.formats.write.pairs_as_rows import batch_pairs
from mapreduce.formats.write.pairs_output import PairsFormat
from mapreduce.formats.write.spilled_chunks import SpilledChunks
from mapreduce.formats.write.subfolders import FolderFunction, FolderNames, by_folder
from mapreduce.formats.write.text_output import TextFormat
from mapreduce.output.copied_draft import copies_folder
from mapreduce.output.named_files import NamedFiles
from mapreduce.output.opening import output_folder, output_format
from mapreduce.output.side_output import refuse_side_output, side_output
from mapreduce.output.stage_columns import known_after_stage
from mapreduce.output.stage_files import StageFiles
from mapreduce.protocol.work import AttemptId
from mapreduce.stopwatch import WRITING, spent_on
from mapreduce.storage import Storage
from mapreduce.storage.commit.committer import Draft
from mapreduce.storage.commit.stored_files import Part, PendingFile, Receipt
from mapreduce.task_context import TaskContext
from mapreduce.usercode.exceptions import ExplainedError

# Names sort in task order only while they are equally long.
_DIGITS = 5


def part_name(index: int, tasks: int, extension: str) -> str:
    return f"part-{index:0{max(_DIGITS, len(str(tasks - 1)))}d}{extension}"


@contextmanager
def _as_record_error() -> Iterator[None]:
    """Encoding reads nothing but the pairs, so they are the cause of whatever fails in it."""
    try:
        yield
    except JobError as error:
        raise RecordError(str(error)) from None
    except (ValueError, OverflowError, RecursionError) as error:
        raise RecordError(f"the output cannot hold a name or a value: {error}") from None


@contextmanager
def _as_error_of_no_record() -> Iterator[None]:
    try:
        yield
    except JobError as error:
        raise ExplainedError(str(error)) from None


class _FormatWriter:
    """An attempt's files in one format: one file, one in each subfolder, or one for each pair."""

    def __init__(
        self,
        files: StageFiles,
        form: OutputFormat,
        name: str,
        folder: FolderFunction | None,
        scratch: Path,
        opened: ExitStack,
    ) -> None:
        self._files, self.format, self._name = files, form, name
        self.folder_names = FolderNames(folder) if folder else None
        self._open = opened.enter_context(ExitStack())
        self._draft: Draft | None = None
        self._add: Callable[[str, Any], object]
        if isinstance(form, FilesFormat):
            self._named = NamedFiles(files)
            self._add = lambda _, chunk: self._named.add(chunk)
        elif form.streams and not folder:
            self._draft = files.start(name)
            add_chunk = self._open.enter_context(form.open(cast(BinaryIO, self._draft.file)))
            self._add = lambda _, chunk: add_chunk(chunk)
        else:
            self._spilled = SpilledChunks(scratch)
            opened.callback(self._spilled.close)
            self._add = self._spilled.add

    @cached_property
    def _schema(self) -> bytes:
        """Of the chunks so far."""
        return self.format.unify([])

    def write(
        self, keys: Sequence[Any], values: Sequence[Any], folders: list[str] | None = None
    ) -> None:
        shares: Mapping[str, tuple[Sequence[Any], Sequence[Any]]] = {"": (keys, values)}
        if self.folder_names:
            with _as_error_of_no_record():
                shares = by_folder(folders or self.folder_names.of(keys, values), keys, values)
        self._write(lambda: {name: self.format.encode(*pairs) for name, pairs in shares.items()})

    def write_batch(self, batch: Any) -> None:
        if self.folder_names:
            self.write(*batch_pairs(batch))
        else:
            self._write(lambda: {"": self.format.encode_batch(batch)})

    def write_lines(self, data: bytes) -> None:
        if self.folder_names:
            self.write(*self.format.line_pairs(data))
        else:
            self._write(lambda: {"": self.format.encode_lines(data)})

    def _write(self, encode: Callable[[], dict[str, Any]]) -> None:
        with _as_record_error():
            chunks = encode()
            inferred = map(self.format.schema_of, chunks.values() if self.format.unifies else ())
            schemas = dict.fromkeys([self._schema, *inferred])
        if len(schemas) > 1:
            self._schema = self.format.unify(schemas)
        with _as_error_of_no_record():
            for folder, chunk in chunks.items():
                self._add(folder, chunk)

    def finish(self, warn: Callable[[str], object]) -> list[Part]:
        if isinstance(self.format, FilesFormat):
            return self._named.parts
        if self._draft:
            self._open.close()
            return [Part(self._draft.finish())]
        return [
            self._files.write_part(
                join(folder, self._name),
                self.format.in_folder(folder, warn),
                self._spilled.chunks(folder),
                self._schema,
            )
            for folder in (self._spilled.folders if self.folder_names else [""])
        ]


def what_stage_writes(context: TaskContext) -> tuple[bool, bool]:
    """Whether a later stage may read this one, and whether this one may be the job's last."""
    plan, steps = context.plan, context.spec.steps
    if steps and plan.step < len(steps) - 1:
        return True, False
    repeat = steps[-1].repeat if steps else None
    if repeat is None:
        return False, True
    return True, repeat.while_ is not None or plan.round >= repeat.max - 1


class PartWriter(ExitStack):
    """A context manager that leaves nothing behind unless `finish` was reached.

    A write that is refused changes nothing. It raises `RecordError` if the output cannot hold the
    pairs, and `JobError` if their types clash with earlier ones. Any other `JobError` is explained.
    """

    @spent_on(WRITING)
    def __init__(
        self,
        context: TaskContext,
        attempt: AttemptId,
        storage: Storage,
        *,
        writer: Writer | None = None,
        folder: FolderFunction | None = None,
    ) -> None:
        super().__init__()
        self._context, self._attempt = context, attempt
        self._output = output_folder(context, storage)
        self._files = StageFiles(
            self._output,
            attempt.stage,
            digests=bool(context.spec.cache),
            copies=copies_folder(context) if context.cache_key else None,
        )
        self._records = 0
        self._finished = False
        self._pairs = self._parts = None
        self.is_only_text = False
        """Whether `write_lines` writes its lines as they are, and nothing else."""
        is_read_later, may_be_last = what_stage_writes(context)
        scratch = context.attempt_folder
        with ExitStack() as opened:
            opened.callback(self._discard_unless_finished)
            if is_read_later:
                self._pairs = _FormatWriter(self._files, PairsFormat(), "", None, scratch, opened)
            if may_be_last:
                form = output_format(context, writer)
                form.know(known_after_stage(context, context.yielded.columns))
                tasks = context.plan.partitions or len(context.plan.splits)
                name = part_name(attempt.index, tasks, form.extension)
                self._parts = _FormatWriter(self._files, form, name, folder, scratch, opened)
                self.is_only_text = type(form) is TextFormat and not (is_read_later or folder)
            self.push(opened.pop_all())
        self.is_only_folders = bool(folder and not is_read_later)
        """Whether batches and lines are written as the pairs that they stand for."""
        self.is_columnar = bool(self._parts and self._parts.format.is_columnar)
        # The output comes first, since only it refuses pairs.
        self._targets = [target for target in (self._parts, self._pairs) if target]

    def _discard_unless_finished(self) -> None:
        if not self._finished:
            self._files.discard()

    def note_columns(self, batch: Any) -> None:
        """Of a batch that the mapper yielded, even one with no rows."""
        yielded = self._context.yielded
        is_new = yielded.add(batch, self._attempt.stage)
        # Only for subfolders does a batch become pairs on its way to the output.
        if is_new and self._parts and self._parts.folder_names:
            self._parts.format.know(known_after_stage(self._context, yielded.columns))

    def folders_of(self, keys: Sequence[Any], values: Sequence[Any]) -> list[str] | None:
        if self._parts and self._parts.folder_names:
            with _as_error_of_no_record():
                return self._parts.folder_names.of(keys, values)
        return None

    def line_pairs(self, data: bytes) -> tuple[Sequence[Any], Sequence[Any]]:
        return self._targets[0].format.line_pairs(data)

    @spent_on(WRITING)
    def check(self, encode: Callable[[OutputFormat], Any]) -> None:
        """Raise `RecordError` as a write would, and write nothing."""
        if self._parts:
            with _as_record_error():
                self._parts.format.schema_of(encode(self._parts.format))

    @spent_on(WRITING)
    def write(
        self, keys: Sequence[Any], values: Sequence[Any], folders: list[str] | None = None
    ) -> None:
        if len(keys):
            for target in self._targets:
                target.write(keys, values, folders)
            self._records += len(keys)

    @spent_on(WRITING)
    def write_batch(self, batch: Any) -> None:
        if batch.num_rows:
            for target in self._targets:
                target.write_batch(batch)
            self._records += batch.num_rows

    @spent_on(WRITING)
    def write_lines(self, data: bytes, records: int) -> None:
        """Finished text lines. Other formats take the text before a line's first tab as its key."""
        if data:
            for target in self._targets:
                target.write_lines(data)
            self._records += records

    def _side_output(self) -> list[PendingFile]:
        if self._pairs:
            refuse_side_output(self._context)
        pending = []
        for name, path in side_output(self._context).items():
            with path.open("rb") as file:
                pending.append(self._files.put(iter(partial(file.read, 1 << 20), b""), name))
            self._context.progress.tick()
        return pending

    @spent_on(WRITING)
    def finish(self, input_digest: int, skipped: bytes = b"") -> tuple[int, int]:
        """Sync the files and leave the receipt. Returns the records and the bytes written."""
        warn = self._context.warnings.add
        receipt = Receipt(
            parts=self._parts.finish(warn) if self._parts else [],
            pairs=self._pairs.finish(warn)[0].file if self._pairs else None,
            skipped=self._files.put([skipped]) if skipped else None,
            side_output=self._side_output(),
            yielded_columns=self._context.yielded.columns,
            cache_key=self._context.cache_key,
        )
        attempt, worker = self._attempt, self._context.settings.worker
        path = self._output.receipt_path(attempt.stage, attempt.index, worker, input_digest)
        # From here a receipt may name the files, even if writing it seems to fail.
        self._finished = True
        self._files.leave_receipt(path, receipt)
        if self._parts is None and receipt.pairs:
            return self._records, receipt.pairs.size
        return self._records, sum(part.file.size for part in receipt.parts)
