"""A step's commands as one attempt runs them: chunks of lines in, chunks of lines out."""

import signal
from collections.abc import Iterable, Iterator

from mapreduce.errors import JobError, OutOfMemoryError, UserCodeError
from mapreduce.formats.read.file_format import MAX_RECORD_BYTES
from mapreduce.formats.read.line_chunks import with_lf
from mapreduce.protocol.work import AttemptId
from mapreduce.spec import Step
from mapreduce.spec.streaming import Streaming
from mapreduce.streaming.environment import CommandEnvironment
from mapreduce.streaming.process import CommandProcess
from mapreduce.streaming.reporter import Reporter
from mapreduce.task_context import TaskContext
from mapreduce.usercode.exceptions import brief

CHUNK_BYTES = 1 << 18
_SHELL_STATUSES = range(126, 160)
"""With these the shell says that a program could not start or was killed."""
_SILENT_ADVICE = (
    "If it only found nothing, as grep may, set streaming.ignoreExitStatus "
    "(on a Streaming command line, -D stream.non.zero.exit.is.failure=false)."
)


class Commands:
    def __init__(self, context: TaskContext, step: Step, attempt: AttemptId) -> None:
        self.settings = step.streaming or Streaming()
        self.environment = CommandEnvironment(context, self.settings, attempt)
        self._tick = context.progress.tick

    def run(
        self, role: str, text: str, chunks: Iterable[bytes], *, counted: bool = True
    ) -> Iterator[bytes]:
        """What the command prints, in chunks of lines that end with LF."""
        source, reporter = self._ticking(chunks), Reporter(counted)
        name = f"the {role} {brief(text)}"

        def on_stderr(data: bytes) -> None:
            if data:
                self._tick()
                reporter.take(data)

        with (
            self.environment.folder() as folder,
            CommandProcess(text, folder, self.environment.variables(folder)) as process,
        ):
            yield from whole_lines(self._ticking(process.exchange(source, on_stderr)), name)
        reporter.finish()
        if process.status in (-signal.SIGKILL, 128 + signal.SIGKILL):
            raise OutOfMemoryError(name)
        if problem := self._problem(process):
            where = f", on {path}" if (path := self.environment.input_path) else ""
            advice = reporter.stderr_tail or (_SILENT_ADVICE if process.status == 1 else "")
            raise UserCodeError(f"{name} {problem}{where}\n{advice}".rstrip())
        # The record counts must not depend on how soon a command such as `head` exits.
        for _ in source:
            pass

    def _ticking(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        for chunk in chunks:
            self._tick()
            yield chunk

    def _problem(self, process: CommandProcess) -> str:
        status = process.status
        if status < 0:
            return f"was killed by a signal ({signal.strsignal(-status)})"
        if status in _SHELL_STATUSES or (status and not self.settings.ignore_exit_status):
            return f"exited with status {status}"
        if process.left_children:
            return (
                "exited while a process that it started still held its output "
                "(end the command with `wait`, or start that process with `>/dev/null`)"
            )
        return ""


def whole_lines(chunks: Iterable[bytes], speaker: str) -> Iterator[bytes]:
    """Chunks end at places that the content fixes, however the pipe delivered it."""
    held = bytearray()
    window = CHUNK_BYTES
    for chunk in chunks:
        held += chunk
        # One byte more shows whether a CR at the window's end is half of a CRLF.
        while len(held) > window:
            lf = held.rfind(b"\n", window - CHUNK_BYTES, window)
            end = max(lf, held.rfind(b"\r", max(lf, window - CHUNK_BYTES), window)) + 1
            if end:
                end += held[end - 1 : end + 1] == b"\r\n"
                yield with_lf(bytes(memoryview(held)[:end]))
                del held[:end]
                window = CHUNK_BYTES
            elif window >= MAX_RECORD_BYTES:
                raise JobError(
                    f"{speaker} printed a line longer than {MAX_RECORD_BYTES >> 20} MiB, "
                    "the limit for one record"
                )
            else:
                window += CHUNK_BYTES
    if held:
        yield with_lf(bytes(held)).removesuffix(b"\n") + b"\n"
