"""Manifests as people save them, and as they get them wrong."""

import json

import pytest
import yaml

from mapreduce_operator.api.manifest import read_manifest
from mapreduce_operator.api.resource import ManifestError
from mapreduce_operator.api.yaml_documents import as_yaml, read_documents

CLEAN = """\
apiVersion: mapreduce.dev/v1
kind: MapReduceJob
metadata:
  name: tides
spec:
  code:
    inline: |
      def mapper(_, line):
          yield "marée", line
  params:
    day: "2025-03-01"
  inputs:
    - path: in/$(day)
  output:
    path: out
"""
PARSED = yaml.safe_load(CLEAN)


@pytest.fixture
def read(tmp_path):
    def read(content, name="job.yaml"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_manifest(tmp_path / name, {}).job

    return read


SAVED = {
    "bom.yaml": CLEAN.encode("utf-8-sig"),
    "powershell.yaml": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "crlf.yml": CLEAN.replace("\n", "\r\n"),
    "no last newline.YAML": CLEAN.rstrip(),
    "separators.yaml": f"---\n# Nothing.\n---\n{CLEAN}---\n",
    "bare-date.yaml": CLEAN.replace('"2025-03-01"', "2025-03-01"),
    "with-status.yaml": CLEAN + "status: {phase: Failed}\n",
    "list.yaml": yaml.safe_dump({"kind": "List", "items": [PARSED]}),
    "tabs.json": json.dumps(PARSED, indent="\t"),
    "bom.json": json.dumps(PARSED, ensure_ascii=False).encode("utf-8-sig"),
}


@pytest.mark.parametrize("name", SAVED)
def test_however_it_is_saved_it_is_the_same_job(read, name):
    job = read(SAVED[name], name)

    assert job == read(CLEAN)
    assert job.spec.params == {"day": "2025-03-01"} and '"marée"' in job.spec.code.inline


WRONG = {
    "must hold one MapReduceJob, and has nothing": "",
    "and has 'MapreduceJob'": CLEAN.replace("MapReduceJob", "MapreduceJob"),
    "no-break spaces": CLEAN.replace("Version: ", "Version:\xa0"),
    "and has 'MapReduceJob', 'MapReduceJob'": f"{CLEAN}---\n{CLEAN}",
    "needs apiVersion, kind and metadata.name": f"{CLEAN}---\nnotes\n",
    r"output is given twice\s+in line 16": CLEAN + "  output: {path: other}\n",
    r"(?s)not valid YAML.*line 4": CLEAN.replace("  name", "\tname"),
    "not valid YAML": CLEAN.encode("cp1252"),
    r"spec\.output\.if_exists: unknown field": CLEAN + "    if_exists: replace\n",
    r"spec\.params\.day: ": CLEAN.replace('"2025-03-01"', "20250301"),
    r"metadata\.name: 'Tides' must be a-z": CLEAN.replace("tides", "Tides"),
    "more than 4 MiB": CLEAN + "#" * 5_000_000,
}


@pytest.mark.parametrize("message", WRONG)
def test_a_wrong_one_is_refused_with_its_cause(read, message):
    with pytest.raises(ManifestError, match=message):
        read(WRONG[message])


def test_what_is_written_reads_back_the_same_with_our_reader_and_kubectl(tmp_path):
    not_text_to_kubectl = ["y", "n", "1e3", "09", "0o7", "on", "~"]
    texts = [*not_text_to_kubectl, "12:30", "=", " a\n\tb \n\n", "a\r\nb", "a\x85b\u2028c\n"]
    (tmp_path / "texts.yaml").write_text(written := as_yaml({"texts": texts}))

    assert read_documents(tmp_path / "texts.yaml") == [{"texts": texts}]
    for text in not_text_to_kubectl:
        assert f"- {text}\n" not in written
