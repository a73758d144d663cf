"""The per-pair loops: compiled where the module was built, and otherwise in Python."""

import os
from importlib.util import find_spec
from typing import TYPE_CHECKING

COMPILED = not os.getenv("MAPREDUCE_PURE_PYTHON") and bool(find_spec("mapreduce.shuffle._native"))

if COMPILED and not TYPE_CHECKING:
    from mapreduce.shuffle._native import (
        Blocks,
        Merge,
        PairBuffer,
        fragment_holding,
        free_spare_arena,
        is_list_of_scalars,
        journaled_pairs,
        line_hash,
        rejoin_lines,
        set_sampling,
        take_sampled,
        weigh,
    )
else:
    from mapreduce.shuffle.portable.blocks import Blocks
    from mapreduce.shuffle.portable.buffer import PairBuffer, free_spare_arena
    from mapreduce.shuffle.portable.fragments import fragment_holding
    from mapreduce.shuffle.portable.lines import line_hash, rejoin_lines
    from mapreduce.shuffle.portable.merge import Merge
    from mapreduce.shuffle.portable.pair_journal import journaled_pairs
    from mapreduce.shuffle.portable.sampler import set_sampling, take_sampled
    from mapreduce.values import is_list_of_scalars, weigh

__all__ = [
    "COMPILED",
    "Blocks",
    "Merge",
    "PairBuffer",
    "fragment_holding",
    "free_spare_arena",
    "is_list_of_scalars",
    "journaled_pairs",
    "line_hash",
    "rejoin_lines",
    "set_sampling",
    "take_sampled",
    "weigh",
]
