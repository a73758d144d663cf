"""Turning pairs into the bytes of part files. Arrow is imported only by what needs it."""

from mapreduce.formats.writing.choice import choose_format
from mapreduce.formats.writing.format import Format, Writer
from mapreduce.formats.writing.whole_pairs import PairsFormat

__all__ = ["Format", "PairsFormat", "Writer", "choose_format"]
