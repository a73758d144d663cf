# The compiled classes have the interfaces of the portable ones.
from mapreduce.shuffle.portable.blocks import Blocks as Blocks
from mapreduce.shuffle.portable.buffer import PairBuffer as PairBuffer
from mapreduce.shuffle.portable.merge import Merge as Merge
