"""Planning finds where a CSV file's rows start without reading all of it."""

import csv
import io
import random
from bisect import bisect_left
from itertools import accumulate

import pytest

from mapreduce.errors import JobError
from mapreduce.formats.read import input_formats
from mapreduce.formats.read.csv import row_starts
from tests.input.harness import planned

FIELDS = ["", "plain", "a,b", 'a"b', '"', "\n", ",\n,", '","\n","', "x,y\n" * 40, "\r\n"]


@pytest.fixture(autouse=True)
def small_reads(monkeypatch):
    monkeypatch.setattr(row_starts, "_WINDOW_BYTES", 64)
    monkeypatch.setattr(input_formats, "BATCH_BYTES", 128)


def line(row, **dialect):
    csv.writer(text := io.StringIO(), **dialect).writerow(row)
    return text.getvalue().encode()


@pytest.mark.parametrize("seed", range(40))
def test_each_cut_moves_to_the_next_row(tmp_path, seed):
    chance = random.Random(seed)
    fields = ["plain"] * chance.choice([1, 50]) + chance.sample(FIELDS, chance.randint(1, 4))
    rows = [["one", "two"], *([str(n), chance.choice(fields)] for n in range(400))]
    quoting = chance.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    lines = [line(row, quoting=quoting) for row in rows]
    *starts, size = accumulate(map(len, lines))
    step = chance.randint(30, 900)
    found = planned(tmp_path, "a.csv", b"".join(lines), splitSize=step, delimiter=",")

    nexts = {bisect_left(starts, cut) for cut in range(step, size, step)} - {0, len(starts)}
    assert [s.pieces[0].start for s in found.splits[1:]] == [starts[n] for n in sorted(nexts)]
    assert [list(row.values()) for row in found.values()] == rows[1:]


def test_planning_reads_little_of_a_file_with_quoted_fields(tmp_path, monkeypatch):
    sizes, lines = [], row_starts._lines

    def counting(*arguments):
        for chunk in lines(*arguments):
            sizes.append(len(chunk.data))
            yield chunk

    monkeypatch.setattr(row_starts, "_lines", counting)
    found = planned(tmp_path, "a.csv", b"n,text\n" + b'1,"a, b"\n' * 10_000, splitSize=20_000)
    assert len(found.splits) == 5
    assert 0 < sum(sizes) < 2000


@pytest.mark.parametrize("step", range(1000, 1200, 13))
def test_a_missing_quote_is_refused_wherever_the_cut_falls(tmp_path, step):
    good = b'1,"a, b"\n' * 120
    with pytest.raises(JobError, match="offset 1087: a quoted field runs over a line break"):
        planned(tmp_path, "a.csv", b"n,text\n" + good + b'2,"c\n' + good, splitSize=step).skipping()
