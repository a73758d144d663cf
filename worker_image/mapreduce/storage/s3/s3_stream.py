"""Reads a range of an object in order with one request, so that its chunks wait for no answer."""

import os
from collections.abc import Callable
from contextlib import suppress
from typing import IO

from mapreduce.storage.store import OpenFile


class StreamedObject(OpenFile):
    def __init__(self, plain: OpenFile, request: Callable[[range], IO[bytes]]) -> None:
        self._plain, self._request = plain, request
        self._in_order = range(0)
        self._body: IO[bytes] | None = None
        self._next = (0, 0)
        """The body's process and offset. A fork must not take its parent's bytes."""

    def will_read(self, in_order: range) -> None:
        self.close()
        self._in_order = in_order

    def read(self, offset: int, length: int) -> bytes:
        if offset in self._in_order and offset + length <= self._in_order.stop:
            if self._body is None or self._next != (os.getpid(), offset):
                self.close()
                self._body = self._request(range(offset, self._in_order.stop))
            # A store hangs up on a slow reader. If more is wrong, the plain read says what.
            with suppress(Exception):
                if len(data := self._body.read(length)) == length:
                    self._next = os.getpid(), offset + length
                    return data
            self.close()
        return self._plain.read(offset, length)

    def state(self) -> tuple[int, str]:
        return self._plain.state()

    def close(self) -> None:
        if self._body is not None:
            self._body.close()
            self._body = None
