"""A command's stderr: counters, its status, and lines for the log."""

import re
import sys

from mapreduce import counting

LOG_BYTES = 8 << 20
_LONGEST_LINE = 1 << 16
_TAIL_BYTES = 1500
_COUNTER = re.compile(rb"reporter:counter:\s*([^,]*),([^,]*),([-+]?[0-9]{1,19})\s*")
_STATUS = b"reporter:status:"


class Reporter:
    def __init__(self, counted: bool) -> None:
        self._counted = counted
        self._status = self._unfinished = self._tail = b""
        self._logged = 0

    def take(self, data: bytes) -> None:
        data = self._unfinished + data
        end = max(data.rfind(b"\n"), data.rfind(b"\r")) + 1
        if len(data) - end > _LONGEST_LINE:
            end = len(data)
        lines, self._unfinished = data[:end], data[end:]
        if b"reporter:" in lines:
            lines = b"".join(map(self._interpret, lines.splitlines()))
        self._log(lines)

    def finish(self) -> None:
        if self._unfinished:
            self.take(b"\n")

    @property
    def stderr_tail(self) -> str:
        status = b"Its status was: %s\n" % self._status[:200] if self._status else b""
        return (status + self._tail).decode(errors="replace").rstrip()

    def _interpret(self, line: bytes) -> bytes:
        """What the log shows of a line."""
        if counter := _COUNTER.fullmatch(line):
            if self._counted:
                name = b".".join(counter.group(1, 2)).decode(errors="replace")
                counting.count(name, int(counter[3]))
            return b""
        if line.startswith(_STATUS):
            earlier, self._status = self._status, line.removeprefix(_STATUS).strip()
            return b"" if self._status == earlier else b"status: %s\n" % self._status
        return line + b"\n"

    def _log(self, lines: bytes) -> None:
        self._tail = (self._tail + lines[-_TAIL_BYTES:])[-_TAIL_BYTES:]
        if lines and self._logged < LOG_BYTES:
            self._logged += len(lines)
            sys.stderr.write(lines.decode(errors="replace"))
            if self._logged >= LOG_BYTES:
                print(f"The log leaves out stderr past {LOG_BYTES >> 20} MiB.", file=sys.stderr)
