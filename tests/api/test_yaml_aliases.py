"""The limit on a manifest's size counts what its YAML aliases stand for."""

import pytest

from mapreduce_operator.api.yaml_documents import read_documents
from tests.cli.shell import Shell
from tests.support.jobs import MAPREDUCE

HEAD = """
apiVersion: mapreduce.dev/v1
kind: MapReduceJob
metadata: {name: aliases}
spec:
  inputs: [{path: "pvc://data/in"}]
  output: {path: "pvc://data/out"}
  steps: [{}]
  workers:
    template:
      a0: &a0 {key: value}
"""


def levels(shape, count=9, width=9):
    uses = (", ".join([f"*a{level}"] * width) for level in range(count))
    return "".join(f"      a{n}: &a{n} {shape % each}\n" for n, each in enumerate(uses, 1))


TOO_LARGE = {
    "lists": levels("[%s]"),
    "merges": levels("{<<: [%s]}"),
    "text": f"      text: &text {'x' * 100_000}\n      copies: [{'*text, ' * 50}]\n",
    "endless": "      loop: &loop [*loop]\n",
    "documents": levels("[%s]", 5) + f"---\n{HEAD}{levels('[%s]', 5)}" * 3,
}


@pytest.mark.parametrize("name", TOO_LARGE)
def test_a_small_file_that_stands_for_a_huge_one_is_refused_in_little_memory(tmp_path, name):
    (tmp_path / "job.yaml").write_text(HEAD + TOO_LARGE[name])
    capped = Shell(tmp_path, ["sh", "-c", 'ulimit -d 300000; exec "$@"', "sh", *MAPREDUCE])
    said = capped("render", "job.yaml", "-o", "json", code=2)
    assert "job.yaml holds more than 4 MiB once its aliases are written out" in said.err


def test_aliases_and_merges_within_the_limit_are_followed(tmp_path):
    (tmp_path / "job.yaml").write_text("a: &a {x: 1}\nb: &b {<<: *a, z: 2}\nc: [*b, *a]")
    [document] = read_documents(tmp_path / "job.yaml")
    assert document["c"] == [{"x": 1, "z": 2}, {"x": 1}]
