"""Where input is read from and output is committed to."""

from mapreduce.storage.paths import Storage
from mapreduce.storage.source import SourceFile

__all__ = ["SourceFile", "Storage"]
