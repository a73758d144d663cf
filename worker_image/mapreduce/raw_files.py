"""Bases for the engine's own files, which `io` takes to be neither readable nor writable."""

import io


class Readable(io.RawIOBase):
    def readable(self) -> bool:
        return True


class Writable(io.RawIOBase):
    def writable(self) -> bool:
        return True
