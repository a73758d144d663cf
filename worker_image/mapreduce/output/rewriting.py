"""Writing parts again with the output's columns, which the seal shares with its helpers.

Each part is one slice. A helper writes its file as an attempt would, and the commit's list takes
the one that the seal hears of first. Any other goes with the stage's folder.
"""

import secrets
from posixpath import dirname

import msgspec

from mapreduce.output.opening import output_folder, output_format
from mapreduce.output.stage_files import StageFiles
from mapreduce.protocol.slices import MAX_HELPERS, Borrow, Offer, Slice, SliceExchange
from mapreduce.storage import Storage
from mapreduce.storage.commit.stored_files import Part, PendingFile
from mapreduce.task_context import TaskContext

_STALL_SECONDS = 5.0
"""An idle seal takes a part back from a helper that has made no progress for this long."""


class Rewriter:
    def __init__(self, context: TaskContext, stage: int, schema: bytes) -> None:
        self._context, self._stage, self._schema = context, stage, schema
        self._storage = Storage(context.settings.mounts, context.node)
        self._output, self._format = output_folder(context, self._storage), output_format(context)

    def rewritten(self, parts: list[Part], files: StageFiles) -> list[Part]:
        """The seal's side. `parts`, with a new file for each one that has other columns."""
        schemas = {part.schema for part in parts}
        differing = {each for each in schemas if not self._format.same_columns(each, self._schema)}
        sources = [_source(part) for part in parts if part.schema in differing]
        # The largest come first, so that all slots finish together.
        sources.sort(key=lambda source: -source.size)
        if (exchange := self._context.slices) and len(sources) > 1:
            written = self._share(exchange, sources, files)
        else:
            written = [self._rewrite(source, files) for source in sources]
        by_name = {file.name: Part(file, self._schema) for file in written}
        return [by_name.get(part.file.name, part) for part in parts]

    def _share(
        self, exchange: SliceExchange, sources: list[PendingFile], files: StageFiles
    ) -> list[PendingFile]:
        # No other seal has these numbers, so a late answer to one cannot be taken for ours.
        left = dict(enumerate(sources, secrets.randbits(62)))
        slices = [Slice(number, msgspec.msgpack.encode(source)) for number, source in left.items()]
        written: list[PendingFile] = []
        self._context.progress.how_far = lambda: (0, len(written) / len(sources))
        while left:
            helpers = min(MAX_HELPERS, len(left) - 1)
            reply = exchange.offer(Offer(self._schema, helpers, slices, _STALL_SECONDS))
            slices = []
            for answer in reply.answered:
                file, warnings = msgspec.msgpack.decode(
                    answer.data, type=tuple[PendingFile, set[str]]
                )
                del left[answer.number]
                written.append(file)
                self._context.warnings |= warnings
            # A part that made its helper fail fails here too, with an error that the job can show.
            for number in (*reply.unstarted, *reply.lost):
                written.append(self._rewrite(left.pop(number), files))
            self._context.progress.tick()
        exchange.offer(Offer(b"", None))
        return written

    def help(self, exchange: SliceExchange) -> None:
        answered: list[Slice] = []
        while (reply := exchange.borrow(Borrow(answered, more=True))).setup == self._schema:
            answered = [self._answer(reply.slice)] if reply.slice else []

    def _answer(self, lent: Slice) -> Slice:
        files = StageFiles(self._output, self._stage)
        try:
            file = self._rewrite(msgspec.msgpack.decode(lent.data, type=PendingFile), files)
            # On a store without folders, a late helper can write after the clean-up.
            if self._output.commit_right() is None:
                raise self._output.commit_right_lost()
        except BaseException:
            files.discard()
            raise
        return Slice(lent.number, msgspec.msgpack.encode((file, self._context.warnings)))

    def _rewrite(self, source: PendingFile, files: StageFiles) -> PendingFile:
        placed = self._format.in_folder(dirname(source.name), self._context.warnings.add)
        with self._storage.open(self._output.pending(self._stage, source)) as stored:
            chunks = self._format.read_back(stored)
            return files.write_part(source.name, placed, chunks, self._schema, final=True).file


def _source(part: Part) -> PendingFile:
    """Where a part can be read, and its name in the output."""
    return PendingFile((part.readable or part.file).token, part.file.size, part.file.name)
