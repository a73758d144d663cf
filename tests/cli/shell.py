"""The `mapreduce` command as a user meets it: a process, in a folder, with a home of its own."""

import contextlib
import json
import os
import pty
import subprocess
import tempfile
from dataclasses import dataclass

from tests.support.jobs import MAPREDUCE
from tests.support.preloaded import PreloadedProcess

_NOT_INHERITED = ("KUBECONFIG", "KUBERNETES_SERVICE_HOST", "XDG_STATE_HOME", "MAPREDUCE_HOME")


@dataclass
class Printed:
    out: str
    err: str

    @property
    def lines(self):
        return self.out.splitlines()

    @property
    def json(self):
        return json.loads(self.out)


class Shell:
    def __init__(self, folder, program=MAPREDUCE, **variables):
        self.folder, self.program = folder, program
        inherited = {name: text for name, text in os.environ.items() if name not in _NOT_INHERITED}
        self.environment = inherited | {"HOME": str(folder / ".home"), **variables}

    def __call__(self, *words, code=0, stdin=""):
        """Whatever goes wrong, the user is never shown a traceback of the command's own."""
        status, streams = self._run(words, stdin.encode())
        printed = Printed(*(data.decode() for data in streams))
        assert status == code, printed.err
        assert "mapreduce_operator/" not in printed.err
        return printed

    def _run(self, words, stdin):
        with self.start(*words, stdin=subprocess.PIPE) as process:
            streams = process.communicate(stdin)
        return process.returncode, streams

    @contextlib.contextmanager
    def start(self, *words, **streams):
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams
        command = [*self.program, *map(str, words)]
        with subprocess.Popen(command, cwd=self.folder, env=self.environment, **streams) as process:
            try:
                yield process
            finally:
                process.kill()

    def at_terminal(self, *words, typed=""):
        """All that reaches the screen."""
        screen, terminal = pty.openpty()
        with self.start(*words, stdin=terminal, stdout=terminal, stderr=terminal) as process:
            os.close(terminal)
            os.write(screen, typed.encode())
            shown = b""
            # Linux answers with an error once the last writer has gone.
            with contextlib.suppress(OSError):
                while data := os.read(screen, 65536):
                    shown += data
            os.close(screen)
            assert process.wait() == 0, shown
        return shown.decode()

    def edit(self, name, old, new):
        text = (self.folder / name).read_text()
        assert old in text
        (self.folder / name).write_text(text.replace(old, new))


class PreloadedShell(Shell):
    """A command that is run to its end skips the imports."""

    def _run(self, words, stdin):
        with contextlib.ExitStack() as stack:
            files = [stack.enter_context(tempfile.TemporaryFile(buffering=0)) for _ in range(3)]
            os.pwrite(files[0].fileno(), stdin, 0)
            words, streams = [self.program[-1], *map(str, words)], [f.fileno() for f in files]
            process = PreloadedProcess(words, streams, self.environment, self.folder)
            stack.callback(process.kill)
            status = process.wait()
            for file in files:
                file.seek(0)
            return status, [file.read() for file in files[1:]]
