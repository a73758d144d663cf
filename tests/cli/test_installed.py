"""The product as users get it: outside the checkout, with only its declared dependencies."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from uv import find_uv_bin

from tests.cli import starter
from tests.cli.shell import Shell
from tests.support.programs import require
from tests.ui.serving import fetch

REPOSITORY = Path(__file__).parents[2]
pytestmark = [pytest.mark.timeout(900), pytest.mark.xdist_group("installed")]


def run(*command, **options):
    subprocess.run(list(map(str, command)), check=True, **options)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A git repository that holds what a clone would, uncommitted edits included."""
    require("git")
    folder = tmp_path_factory.mktemp("source")
    for name in ("pyproject.toml", "hatch_build.py", "README.md", ".gitignore"):
        shutil.copy(REPOSITORY / name, folder)
    for name in ("operator", "worker_image"):
        shutil.copytree(REPOSITORY / name, folder / name, ignore=shutil.ignore_patterns("*.pyc"))
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "Release", "--no-gpg-sign"]):
        run("git", *identity, *words, cwd=folder)
    run("git", "clean", "-qfdx", cwd=folder)
    return folder


@pytest.fixture(scope="module")
def venv(tmp_path_factory):
    folder = tmp_path_factory.mktemp("venv")
    run(find_uv_bin(), "venv", "--quiet", "--python", sys.executable, folder)
    return folder


def install(venv, what, **variables):
    lock = REPOSITORY / "requirements.lock"
    pins = ["--constraints", lock, "--build-constraints", lock]
    again = ["--reinstall-package", "mapreduce-operator"]
    command = [find_uv_bin(), "pip", "install", "--quiet", "--python", venv, *pins, *again, what]
    run(*command, env=os.environ | variables)
    return len(list(venv.glob("lib/*/site-packages/mapreduce/*/_native*.so")))


def assert_works(venv, folder):
    Shell(folder, [venv / "bin/kubectl-mapreduce"])("init", "demo")
    project = Shell(folder / "demo", [venv / "bin/mapreduce"])
    project("run", "job.yaml", "--workers=1")
    starter.assert_counts(project("cat", "demo"))
    assert (venv / "bin/kubectl_complete-mapreduce").exists()

    with project.start("ui", "--port=0") as ui:
        site = re.search(r"(http://\S+)/", ui.stdout.readline().decode())[1]
        page = fetch(site + re.search(r'href="(/local/demo[^"]+)"', fetch(site))[1])
        assert "Succeeded" in page
        assets = re.findall(r'(?:src|href)="([^"]+\.(?:js|css|svg))"', page)
        assert assets and all(fetch(site + asset) for asset in [*assets, "/plotly.min.js"])


@pytest.mark.soak
def test_from_the_wheel(source, venv, tmp_path):
    require("cc")
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path / "dist"]
    run(*build, cwd=source, env=os.environ | {"MAPREDUCE_REQUIRE_COMPILED": "1"})

    assert install(venv, *tmp_path.glob("dist/*.whl")) == 2
    assert_works(venv, tmp_path)


def test_from_a_git_url_on_a_machine_with_no_compiler(source, venv, tmp_path):
    without_compiler = {"CC": "false", "MAPREDUCE_REQUIRE_COMPILED": ""}

    assert install(venv, f"git+{source.as_uri()}", **without_compiler) == 0
    assert_works(venv, tmp_path)
