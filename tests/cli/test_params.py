import pytest

import mapreduce_operator
from mapreduce_operator.api.manifest import read_manifest
from mapreduce_operator.api.resource import ManifestError
from mapreduce_operator.client.unknown_params import refuse_unknown_params
from tests.support.soak import soak

READS_DAY = "from mapreduce import task\ndef mapper(_, dya): yield dya, task.params.get('day')\n"
PLAIN = "def mapper(key, line): yield key, line\n"


@pytest.mark.parametrize("command", ["run", soak("render"), "validate"])
def test_a_misspelt_param_is_refused(cli, write_job, command):
    write_job(READS_DAY, params={"day": "01"})
    said = cli(command, "job.yaml", "-p", "dya=03", code=2).err
    assert "the param dya is mentioned by neither the code nor the manifest (it has day)" in said


def test_a_misspelt_param_is_refused_from_python(jobs):
    with pytest.raises(ManifestError, match="the param dya"):
        mapreduce_operator.run(jobs.manifest(READS_DAY), params={"dya": "03"})


@pytest.mark.parametrize(
    "job",
    [
        {"code": READS_DAY},
        {"code": PLAIN + "def settings(day): return day\nCHOSEN = settings(**task.params)"},
        {"code": {"file": "main.py"}},
        {"code": {"module": "main"}},
        {"code": PLAIN, "files": {"helper.py": "helper.py"}},
        {"code": PLAIN, "params": {"day": "01"}},
        {"code": PLAIN, "inputs": [{"path": "$(day)"}]},
        {"steps": [{"mapper": {"command": "grep $day"}}]},
        {"steps": [{"mapper": {"command": "pick"}}], "files": {"pick": "pick.sh"}},
    ],
)
def test_a_param_may_be_mentioned_anywhere(jobs, write_job, monkeypatch, job):
    jobs.write({"main.py": "from helper import *", "helper.py": READS_DAY, "pick.sh": "grep $day"})
    monkeypatch.syspath_prepend(jobs.folder)
    path = write_job(**job)
    refuse_unknown_params(read_manifest(path, {"day": "03"}))
    with pytest.raises(ManifestError, match="the param dai"):
        refuse_unknown_params(read_manifest(path, {"day": "03", "dai": "03"}))


def test_a_param_for_code_that_is_elsewhere_is_passed_on(cli, write_job):
    write_job({"module": "only_in_the_image"})
    assert 'day: "03"' in cli("render", "job.yaml", "-p", "day=03").out
