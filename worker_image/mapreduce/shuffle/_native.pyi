# The compiled classes have the interfaces of the portable ones.
from mapreduce.shuffle.portable.blocks import Blocks as Blocks
from mapreduce.shuffle.portable.buffer import PairBuffer as PairBuffer
from mapreduce.shuffle.portable.buffer import free_spare_arena as free_spare_arena
from mapreduce.shuffle.portable.fragments import fragment_holding as fragment_holding
from mapreduce.shuffle.portable.lines import line_hash as line_hash
from mapreduce.shuffle.portable.lines import rejoin_lines as rejoin_lines
from mapreduce.shuffle.portable.merge import Merge as Merge
from mapreduce.shuffle.portable.pair_journal import journaled_pairs as journaled_pairs
from mapreduce.shuffle.portable.sampler import set_sampling as set_sampling
from mapreduce.shuffle.portable.sampler import take_sampled as take_sampled
from mapreduce.values import is_list_of_scalars as is_list_of_scalars
from mapreduce.values import weigh as weigh
