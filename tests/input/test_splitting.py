"""Splits and partitions follow from the listing alone, so these files need not exist."""

import pytest

from mapreduce.errors import JobError
from mapreduce.planning.splitting import StageInput, default_partitions, make_splits, replicas_of
from mapreduce.protocol.plan import HdfsBlock, InputFile
from mapreduce.protocol.work import MAX_MAP_TASKS, ReplicaSet
from mapreduce.spec import Input

MIB = 2**20


def stage_input(files, **options):
    return StageInput("inputs[0]", Input.model_validate({"path": "in", **options}), files)


def spans(files, **options):
    splits = make_splits([stage_input(files, **options)], None, bool)
    return [[(piece.file, piece.start, piece.end) for piece in split.pieces] for split in splits]


@pytest.mark.parametrize(
    ("size", "splits", "partitions"),
    [
        (0, 1, 1),
        (MIB // 2, 1, 1),
        (4 * MIB, 4, 1),
        (20 * MIB, 15, 2),
        (70 * MIB, 15, 4),
        (2**33, 256, 64),
    ],
)
def test_defaults(size, splits, partitions):
    files = [InputFile("a", size)]
    assert len(spans(files)) == splits
    assert default_partitions([stage_input(files)]) == partitions


def test_small_files_share_a_split_in_input_order():
    files = [InputFile(name, size) for name, size in zip("abcde", [4, 6, 1, 25, 0], strict=True)]
    assert spans(files, splitSize=10) == [
        [(0, 0, 4), (1, 0, 6)],
        [(2, 0, 1)],
        [(3, 0, 10)],
        [(3, 10, 20)],
        [(3, 20, 25)],
        [(4, 0, 0)],
    ]


def test_a_hundred_thousand_small_files_make_a_few_splits():
    splits = spans([InputFile(f"{number:06}.csv", 50) for number in range(100_000)])
    assert len(splits) == 15
    assert [file for split in splits for file, _, _ in split] == list(range(100_000))


def test_inputs_never_share_a_split():
    splits = make_splits([stage_input([InputFile("a", 1)])] * 2, None, bool)
    assert [(split.input, split.pieces[0].file) for split in splits] == [(0, 0), (1, 1)]


def test_files_with_different_replicas_do_not_share():
    holders = [("x", "y"), ("x", "y"), ("y", "z")]
    files = [InputFile(f"{n}", 1, nodes=nodes) for n, nodes in enumerate(holders)]
    assert spans(files) == [[(0, 0, 1), (1, 0, 1)], [(2, 0, 1)]]


def test_splits_follow_blocks():
    file = InputFile("a", 25, hdfs_blocks=(HdfsBlock(0, 15, ("y", "x")), HdfsBlock(15, 10, ("z",))))
    assert spans([file]) == [[(0, 0, 15)], [(0, 15, 25)]]
    splits = make_splits([stage_input([file], splitSize=10)], None, bool)
    assert [(s.pieces[0].start, replicas_of(file, s.pieces[0])) for s in splits] == [
        (0, ReplicaSet(("x", "y"))),
        (10, ReplicaSet(("x", "y"))),
        (15, ReplicaSet(("z",))),
    ]


def test_the_default_grows_to_stay_within_the_most_map_tasks():
    assert len(spans([InputFile("a", (MAX_MAP_TASKS + 2) * 32 * MIB)])) == MAX_MAP_TASKS // 2 + 1


def test_a_stated_size_that_gives_too_many_tasks_is_refused():
    with pytest.raises(JobError, match=r"inputs\[0\].splitSize: 1 gives 1,000,000,000 map tasks"):
        spans([InputFile("a.csv", 10**9)], splitSize=1)
