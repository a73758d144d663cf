"""Where input is read from and output is committed to."""

from mapreduce.storage.planned_file import PlannedFile
from mapreduce.storage.stores import Storage

__all__ = ["PlannedFile", "Storage"]
