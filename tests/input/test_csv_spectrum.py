"""csv-spectrum, a public set of CSV files with their meanings, if CSV_SPECTRUM names its folder."""

import json
import os
from pathlib import Path

import pytest

from tests.input.harness import Planned

FOLDER = os.environ.get("CSV_SPECTRUM")


@pytest.mark.skipif(not FOLDER, reason="needs CSV_SPECTRUM, a folder with csvs/ and json/")
def test_each_file_means_its_json_at_every_split_size(tmp_path):
    files = sorted(Path(FOLDER, "csvs").resolve().glob("*.csv"))
    assert files
    for file in files:
        expected = json.loads(Path(FOLDER, "json", f"{file.stem}.json").read_bytes())
        for size in range(1, file.stat().st_size + 2):
            source = Planned(tmp_path, str(file), splitSize=size)
            assert source.values() == expected, (file.name, size)
            assert source.batch_rows() == expected, (file.name, size)
