"""How far a reader says that it has come."""

import io
import random

import pytest

from mapreduce.formats.compression import EXTENSIONS, compressing
from tests.input.harness import planned


@pytest.mark.parametrize("name", ["gzip", "zstd", "bzip2", "xz"])
def test_progress_follows_the_records_of_a_small_archive(tmp_path, name):
    chance = random.Random(0)
    text = "".join(f"{chance.randrange(1000):099}\n" for _ in range(20_000))
    with compressing(packed := io.BytesIO(), name) as file:
        file.write(text.encode())
    (reader,) = planned(
        tmp_path, "a" + EXTENSIONS[name], packed.getvalue(), splitSize=10**8
    ).readers()
    records = 0
    for block in reader.blocks():
        records += len(block)
        assert reader.bytes_done / reader.bytes_total == pytest.approx(records / 20_000, abs=0.1)
    assert records == 20_000
