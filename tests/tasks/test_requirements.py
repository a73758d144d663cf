import functools
import http.server
import os
import threading
import zipfile

import pytest

from mapreduce.errors import JobError
from mapreduce.tasks.once import fill_once

SOURCE = (
    "import greeting, punctuation\ndef mapper(k, v): yield greeting.VERSION, punctuation.VERSION"
)


def add_wheel(index, name, version, *needs):
    (index / name).mkdir(parents=True, exist_ok=True)
    info = f"{name}-{version}.dist-info"
    metadata = [f"Name: {name}", f"Version: {version}", *(f"Requires-Dist: {n}" for n in needs)]
    with zipfile.ZipFile(index / name / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
        wheel.writestr(f"{name}.py", f"VERSION = {version!r}")
        wheel.writestr(f"{info}/METADATA", "\n".join(["Metadata-Version: 2.1", *metadata, ""]))
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr(f"{info}/RECORD", "")


@pytest.fixture
def index(tmp_path, monkeypatch):
    """A folder of wheels, and an environment that names no other source."""
    for name in list(os.environ):
        if name.startswith(("UV_", "PIP_")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("UV_NO_CONFIG", "1")
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "cache"))
    folder = tmp_path / "index"
    add_wheel(folder, "greeting", "1.0", "punctuation")
    add_wheel(folder, "greeting", "2.0", "punctuation")
    add_wheel(folder, "punctuation", "0.3")
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", f"{folder}/greeting {folder}/punctuation")
    return folder


def test_versions_are_pinned_at_planning(stage, index):
    job = stage(SOURCE, code={"requirements": ["greeting"]})
    assert job.job_plan.code.requirements == ["greeting==2.0", "punctuation==0.3"]
    add_wheel(index, "greeting", "3.0")
    job.move_to_new_worker()
    assert job.run() == ["2.0\t0.3"]


@pytest.mark.parametrize("variable", ["PIP_INDEX_URL", "UV_INDEX_URL"])
def test_an_index_from_the_environment(stage, index, monkeypatch, variable):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=index)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv(variable, f"http://127.0.0.1:{server.server_port}")
        monkeypatch.delenv("PIP_NO_INDEX")
        monkeypatch.delenv("PIP_FIND_LINKS")
        try:
            job = stage(SOURCE, code={"requirements": ["greeting<2"]})
        finally:
            server.shutdown()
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
        stage(SOURCE, code={"requirements": [requirement]})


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
        {"inline": SOURCE, "requirements": ["greeting"]},
        processes=2,
        inputs=[{"path": "in", "splitSize": 2}],
    )
    assert result.succeeded().lines == ["2.0\t0.3"] * 2
