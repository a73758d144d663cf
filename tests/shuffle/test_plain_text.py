"""The merge's short cut to `text` output gives the bytes, or the refusal, that the format gives."""

from random import Random

import pytest

from mapreduce.errors import JobError
from mapreduce.formats.write.text_output import TextFormat
from mapreduce.shuffle import KeyOrder, MergedInput
from tests.shuffle import generators
from tests.shuffle.engine import segments_of, use_kernel, write_maps

PLAIN = ["", "a", "b", "é", "힣", "\2", "x" * 200, b"", b"a", b"\xff", b"\xed"]
ODD = ["\0", "\1", "\t", "a\n", "\r", "\udc80", "\ud800", b"\xed\xb2\x80", None, 7, ("a", "b")]


@pytest.fixture(autouse=True)
def compiled():
    with use_kernel("compiled"):
        yield


def written(merged, short_cut):
    pieces = []
    if short_cut:
        blocks = merged.copy_blocks(lambda *text: pieces.append(text))
    else:
        blocks = merged.reduce_blocks("identity")
    try:
        for keys, values in blocks:
            pieces.append((TextFormat().encode(keys, values), len(keys)))
    except JobError:
        return "refused"
    return b"".join(data for data, _ in pieces), sum(n for _, n in pieces), merged.group_count


def merged_input(folder, maps, order, limits=None):
    outputs = write_maps(folder, maps, order, limits=limits)
    return MergedInput(segments_of(outputs, 0), order, folder, limits=limits)


@pytest.mark.parametrize("odd", ODD, ids=ascii)
def test_a_pair_that_is_not_plain_may_come_anywhere(tmp_path, odd):
    for seed in range(8):
        random = Random(seed)
        maps = [
            [(random.choice(PLAIN), random.choice([*PLAIN, None, "\t"])) for _ in range(20)]
            for _ in range(3)
        ]
        other = random.choice([*PLAIN, None])
        pair = (odd, other) if seed % 2 else (random.choice(PLAIN), odd)
        random.choice(maps).insert(random.randrange(20), pair)
        order = KeyOrder(order=["desc"] if seed % 7 == 6 else None)
        merged = merged_input(tmp_path, maps, order, generators.limits(random))
        assert written(merged, short_cut=True) == written(merged, short_cut=False), seed


def test_plain_pairs_never_become_objects(tmp_path):
    maps = [[("b", "1\t2"), ("c\td", None)], [("a", b"\xff"), ("b", "")]]
    texts = []
    blocks = merged_input(tmp_path, maps, KeyOrder()).copy_blocks(lambda *text: texts.append(text))
    assert list(blocks) == []
    assert texts == [(b"a\t\xff\nb\t1\t2\nb\t\nc\td\n", 4)]
