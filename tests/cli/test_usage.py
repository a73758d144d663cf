"""Mistakes get one clear message on stderr and an exit code that a script can trust."""

import socket
import sys

import pytest
import yaml

from mapreduce_operator.cli.app import app
from tests.cli.shell import Shell


@pytest.mark.parametrize(
    ("command", "code", "message"),
    [
        ("run missing.yaml", 2, "cannot read missing.yaml"),
        ("run job.py", 2, "job.py is code"),
        ("run job.yaml --workers 0", 2, "--workers"),
        ("run job.yaml --param day", 2, "'day' is not NAME=VALUE"),
        ("run job.yaml --volume dta=.", 2, "no path starts with pvc://dta"),
        ("status missing.yaml", 1, "on this machine, and no such file"),
        ("logs demo mapper", 2, "'mapper' is not a task"),
        ("cat data", 1, "write ./data"),
        ("list --local -n team", 2, "--local does not go with"),
        ("cp pvc://data s3://bucket", 2, "one side must be pvc://"),
        ("submit job.yaml", 1, "this command needs a cluster"),
    ],
)
def test_mistakes(project, command, code, message):
    said = project(*command.split(), code=code)

    assert message in said.err and said.out == ""


def test_a_cluster_that_is_away_is_never_taken_for_this_machine(project):
    project("run", "job.yaml", "--sequential")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        server = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        config = {
            "clusters": [{"name": "away", "cluster": {"server": server}}],
            "contexts": [{"name": "away", "context": {"cluster": "away"}}],
            "current-context": "away",
        }
        (project.folder / "kubeconfig").write_text(yaml.safe_dump(config))
        project.environment["KUBECONFIG"] = "kubeconfig"

        said = project("status", "demo", code=1).err

    assert f"the cluster at {server} does not answer" in said and "add --local" in said
    assert "demo: Succeeded" in project("status", "demo", "--local").out


def test_help_lists_every_command_and_loads_nothing_heavy(cli):
    cli.environment["PYTHONPROFILEIMPORTTIME"] = "1"
    with cli.start("--help") as process:
        out, imports = (data.decode() for data in process.communicate())

    for command in app.registered_commands:
        assert f"\n  {command.name} " in out
    loaded = {line.split()[-1] for line in imports.splitlines()}
    assert "typer" in loaded and not loaded & {"kubernetes", "flask", "pyarrow", "pydantic", "grpc"}


def test_kubectl_completes_commands_flags_and_job_names(project):
    project("run", "job.yaml", "--sequential")
    script = "from mapreduce_operator.cli import complete_for_kubectl as complete; complete()"
    complete = Shell(project.folder, [sys.executable, "-c", script])

    assert complete("su").lines == ["submit", "suspend"]
    assert complete("submit", "--wa").lines == ["--wait"]
    assert complete("logs", "--local", "").lines == ["demo"]
