"""From a mapper's pairs to a reducer's groups: partition, sort, combine, spill and merge."""

from mapreduce.shuffle.collecting import collect_blocks
from mapreduce.shuffle.limits import Limits
from mapreduce.shuffle.loops import COMPILED, weigh
from mapreduce.shuffle.map_output import MapOutputWriter
from mapreduce.shuffle.merged_input import MergedInput
from mapreduce.shuffle.partitioning import range_boundaries
from mapreduce.shuffle.sort_keys import KeyOrder

__all__ = [
    "COMPILED",
    "KeyOrder",
    "Limits",
    "MapOutputWriter",
    "MergedInput",
    "collect_blocks",
    "range_boundaries",
    "weigh",
]
