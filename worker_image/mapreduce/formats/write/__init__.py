"""Turning pairs into the bytes of part files. Arrow is imported only by what needs it."""

from mapreduce.formats.write.format import Format, Writer
from mapreduce.formats.write.output_formats import choose_format
from mapreduce.formats.write.whole_pairs import PairsFormat

__all__ = ["Format", "PairsFormat", "Writer", "choose_format"]
