"""How far a reader says that it has come."""

import gzip
import random

import pytest

from tests.input.harness import planned


def test_progress_follows_the_records_of_a_small_gzip_file(tmp_path):
    chance = random.Random(0)
    text = "".join(f"{chance.randrange(1000):099}\n" for _ in range(20_000))
    (reader,) = planned(tmp_path, "a.gz", gzip.compress(text.encode()), splitSize=10**8).readers()
    records = 0
    for block in reader.blocks():
        records += len(block)
        assert reader.bytes_done / reader.bytes_total == pytest.approx(records / 20_000, abs=0.1)
    assert records == 20_000
