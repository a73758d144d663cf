"""One of this folder's Java programs, which answers each line with a line."""

import subprocess

from tests.support.hadoop import PROGRAMS, java
from tests.support.programs import require


class JavaServer:
    def __init__(self, program, folder):
        require(*PROGRAMS)
        self.folder = folder
        self._log = folder / "java.log"
        with self._log.open("w") as log:
            self._process = subprocess.Popen(
                java(program, folder / "hadoop"),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                cwd=folder,
                text=True,
            )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.communicate()

    @property
    def log_tail(self):
        return self._log.read_text(errors="replace")[-6000:]

    def ask(self, line):
        print(line, file=self._process.stdin, flush=True)
        answer = self._process.stdout.readline()
        assert answer, self.log_tail
        return answer.strip()
