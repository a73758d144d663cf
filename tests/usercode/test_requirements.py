import os
import threading

import pytest

from mapreduce.errors import JobError
from mapreduce.usercode.once_per_worker import fill_once
from tests.support.packages import USES_PACKAGES, add_wheel, make_index, serving


@pytest.fixture
def index(tmp_path, monkeypatch):
    """A folder of wheels, and an environment that names no other source."""
    for name in list(os.environ):
        if name.startswith(("UV_", "PIP_")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("UV_NO_CONFIG", "1")
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "cache"))
    folder = make_index(tmp_path / "index")
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", f"{folder}/greeting {folder}/punctuation")
    return folder


def test_versions_are_pinned_at_planning(stage, index):
    job = stage(USES_PACKAGES, code={"requirements": ["greeting"]})
    assert job.job_plan.code.requirements == ["greeting==2.0", "punctuation==0.3"]
    add_wheel(index, "greeting", "3.0")
    job.move_to_new_worker()
    assert job.run() == ["2.0\t0.3"]


@pytest.mark.parametrize("variable", ["PIP_INDEX_URL", "UV_INDEX_URL"])
def test_an_index_from_the_environment(stage, index, monkeypatch, variable):
    monkeypatch.delenv("PIP_NO_INDEX")
    monkeypatch.delenv("PIP_FIND_LINKS")
    with serving(index) as url:
        monkeypatch.setenv(variable, url)
        job = stage(USES_PACKAGES, code={"requirements": ["greeting<2"]})
    assert job.run() == ["1.0\t0.3"]


@pytest.mark.parametrize(
    ("requirement", "message"),
    [
        ("greeting>5", r"(?s)code.requirements cannot be resolved.*greeting"),
        ("numpy<2", r"Workers run on numpy==.*workers.image"),
        ("-r other.txt", "not one package"),
    ],
)
def test_planning_refuses(stage, index, requirement, message):
    with pytest.raises(JobError, match=message):
        stage(USES_PACKAGES, code={"requirements": [requirement]})


def test_one_slot_fills_a_folder_while_the_others_wait(tmp_path):
    fills, waiting = [], threading.Event()

    def fail(folder):
        (folder / "half").touch()
        raise OSError

    def fill(folder):
        fills.append(folder)
        assert waiting.wait(30)
        (folder / "whole").touch()

    with pytest.raises(OSError):
        fill_once(tmp_path / "packages", fail, waiting.set)
    arguments = (tmp_path / "packages", fill, waiting.set)
    slots = [threading.Thread(target=fill_once, args=arguments) for _ in range(2)]
    for slot in slots:
        slot.start()
    for slot in slots:
        slot.join()
    assert len(fills) == 1
    assert os.listdir(tmp_path / "packages") == ["whole"]


def test_real_workers_install_them(jobs, index):
    jobs.write({"in/a": "a\nb\n"})
    result = jobs.run(
        {"inline": USES_PACKAGES, "requirements": ["greeting"]},
        processes=2,
        inputs=[{"path": "in", "splitSize": 2}],
    )
    assert result.succeeded().lines == ["2.0\t0.3"] * 2
