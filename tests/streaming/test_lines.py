"""The loops over lines: the compiled and portable ones against the protocol's plain statement."""

import itertools
import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mapreduce.shuffle import KeyOrder, loops
from mapreduce.shuffle.portable import lines
from mapreduce.shuffle.portable.buffer import PairBuffer
from mapreduce.shuffle.portable.merge import Merge
from mapreduce.streaming import commands


def made_of(*pieces):
    return st.lists(st.sampled_from(pieces), max_size=40).map(b"".join)


TEXTS = made_of(b"a", b"\t", b":", b"\n", b"\n", b"\0", b"\1", b"\xff", b"long" * 40)
CUTS = st.tuples(st.sampled_from([b"\t", b"::"]), st.integers(1, 3))


@pytest.mark.parametrize("line_hash", [lines.line_hash, loops.line_hash])
def test_the_hash_is_javas(line_hash):
    assert line_hash(b"hello", 1) == 127791473
    assert line_hash(b"\xff", 0) == 2**32 - 1


@given(TEXTS, CUTS)
def test_rejoining_cuts_at_the_nth_separator(text, cut):
    separator, count = cut
    rows = [line.split(separator) for line in text.split(b"\n")]
    expected = b"".join(
        b"%b=%b\n" % (separator.join(row[:count]), separator.join(row[count:])) for row in rows
    )
    assert loops.rejoin_lines(text + b"\n", *cut, b"=") == expected
    assert lines.rejoin_lines(text + b"\n", *cut, b"=") == expected


@pytest.mark.parametrize("engine", [(PairBuffer, Merge), (loops.PairBuffer, loops.Merge)])
@settings(max_examples=60)
@given(TEXTS, CUTS, st.integers(1, 5))
def test_the_shuffle_sorts_stably_into_hadoops_partitions(tmp_path, engine, text, cut, partitions):
    buffer, runs = engine[0](KeyOrder(), None, 1 << 20), [b""] * partitions
    buffer.add_lines(text + b"\n", *cut, None)
    buffer.drain(partitions, "hadoop", lambda at, data: runs.__setitem__(at, runs[at] + data))
    pairs = sorted(lines.line_pairs(text + b"\n", *cut), key=lambda pair: pair[0])
    for partition, run in enumerate(runs):
        (tmp_path / "run").write_bytes(run)
        descriptor = os.open(tmp_path / "run", os.O_RDONLY)
        merge = engine[1]([(descriptor, 0, len(run))], 16)
        merged = b"".join(iter(lambda: merge.next_lines(b"=", 9), b""))  # noqa: B023
        os.close(descriptor)
        own = [p for p in pairs if lines.line_hash(p[0], 1) % 2**31 % partitions == partition]
        assert merged == b"".join(b"%b=%b\n" % pair for pair in own)
        assert merge.group_count == len(dict(own))


@given(made_of(b"a", b"\r", b"\n", b"\r\n", b"bbbbbbb"), st.sets(st.integers(0, 80)))
def test_blocks_do_not_depend_on_how_the_pipe_cut_the_output(monkeypatch, printed, cuts):
    monkeypatch.setattr(commands, "CHUNK_BYTES", 4)
    pieces = [printed[start:end] for start, end in itertools.pairwise([0, *sorted(cuts), None])]
    blocks = list(commands.whole_lines(pieces, "it"))
    assert blocks == list(commands.whole_lines([printed], "it"))
    assert b"".join(blocks) == b"".join(line + b"\n" for line in printed.splitlines())
    assert all(block.endswith(b"\n") for block in blocks)
