"""`mapreduce run`, and the commands that follow a run while it goes on."""

import signal

import pytest

from tests.support.waiting import wait_until

HELD = """
    import os, time
    from mapreduce import task

    def mapper(_, line):
        print("waiting with", line, flush=True)
        while not os.path.exists(task.params["gate"]):
            time.sleep(0.02)
        print("let through")
        yield line, 1
"""


@pytest.mark.soak
def test_a_run_is_followed_interrupted_and_resumed(cli, jobs, write_job):
    jobs.write({"in/a.txt": "tide\n"})
    write_job(HELD, params={"gate": str(cli.folder / "gate")}, workers={"count": 1})

    def until_held(run):
        assert any(b"waiting with tide" in line for line in run.stderr)

    with cli.start("run", "job.yaml") as run:
        until_held(run)
        assert "already running" in cli("run", "job.yaml", code=1).err
        assert "stop it with Ctrl-C" in cli("delete", "test", code=1).err
        run.send_signal(signal.SIGINT)
        assert run.wait() == 130
        assert b"Run the same command to resume" in run.stderr.read()
    assert "was interrupted" in cli("status", "test", "--watch", code=1).err

    with cli.start("run", "job.yaml") as run:
        until_held(run)
        with cli.start("logs", "test", "-f") as logs, cli.start("status", "test", "-w") as watch:
            assert b"waiting with tide" in logs.stdout.readline()
            wait_until(watch.stderr.readline, "progress")
            (cli.folder / "gate").touch()

            assert (run.wait(), watch.wait(), logs.wait()) == (0, 0, 0)
            assert logs.stdout.read().endswith(b"] let through\n")
            assert b"Succeeded" in watch.stderr.read()


def test_a_terminal_gets_bars_and_obeys_nothing_that_a_job_wrote(cli, jobs, write_job):
    code = """
        import time

        def mapper(_, line):
            print(line)
            time.sleep(0.5)
            yield line, None
    """
    title = "\x1b]0;owned\x07[red]text"
    jobs.write({"in/a.txt": title})
    write_job(code, workers={"count": 1})
    cli.environment["TERM"] = "xterm"

    screens = [cli.at_terminal(command, "job.yaml") for command in ("run", "cat")]

    assert "━" in screens[0]
    for screen in screens:
        assert r"\x1b]0;owned\x07[red]text" in screen and "\x1b]0" not in screen
    assert cli("cat", "test").out == title + "\n"


def test_sequential_stops_at_a_breakpoint(cli, jobs, write_job):
    jobs.write({"in/a.txt": "tide\n"})
    write_job("def mapper(_, line):\n  breakpoint()\n  yield line, 1")

    screen = cli.at_terminal("run", "job.yaml", "--sequential", typed="p line * 2\ncontinue\n")

    assert "'tidetide'" in screen and "Succeeded" in screen


def test_a_manifest_on_stdin_starts_its_paths_from_the_current_folder(cli, jobs, write_job):
    jobs.write({"elsewhere/a.txt": "tide\n"})
    manifest = write_job(
        "def mapper(_, line): yield line, 1", inputs=[{"path": "pvc://books"}]
    ).read_text()

    cli("run", "-", "--sequential", "--volume", "books=elsewhere", stdin=manifest)

    assert (cli.folder / "out/part-00000").read_text() == "tide\t1\n"


def test_sample_takes_the_first_records_of_each_input_and_writes_nothing(cli, jobs, write_job):
    code = """
        def lines(_, line):
            print("noise")
            yield "line", line

        def rows(batch):
            yield from (("row", n) for n in batch["n"].to_pylist())

        def gather(kind, values):
            yield kind, "+".join(values)
    """
    numbers = "".join(f"{n}\n" for n in range(50_000))
    jobs.write(
        {"in/a.txt": "a\nb\n", "in/b.txt": "c\nd\n", "in.csv": "n\n" + numbers, "in.log": numbers}
    )
    inputs = [
        {"path": "in", "splitSize": 2, "mapper": {"function": "lines"}},
        {"path": "in.csv", "mapper": {"function": "rows", "batchSize": 2}},
        {"path": "in.log", "mapper": {"command": "sed 's/^/piped\t/'"}},
    ]
    write_job(code, inputs=inputs, steps=[{"reducer": {"function": "gather"}}], partitions=7)
    before = set(cli.folder.rglob("*"))

    said = cli("run", "job.yaml", "--sample", 3)

    assert said.lines == ["line\ta+b+c", "piped\t0+1+2", "row\t0+1+2"]
    assert said.err.count("noise") == 3 and "input     9 records\n" in said.err
    assert set(cli.folder.rglob("*")) == before


def test_sample_needs_nothing_of_the_outputs_store(cli, jobs, write_job):
    jobs.write({"in/a.txt": "a\n"})
    s3 = {"anonymous": True, "endpoint": "http://127.0.0.1:1"}
    write_job("def mapper(_, line): yield line, 1", output={"path": "s3://bucket/out", "s3": s3})
    assert cli("run", "job.yaml", "--sample=1").lines == ["a\t1"]


def test_sample_limits_no_later_step_and_leaves_real_output_alone(cli, jobs, write_job):
    jobs.write({"in/a.txt": "a b c\nd\n", "out/part-00000": "precious"})
    code = "def words(_, line): yield from ((word, 1) for word in line.split())"
    write_job(code, steps=[{"mapper": {"function": "words"}}, {"reducer": {"builtin": "sum"}}])

    assert cli("run", "job.yaml", "--sample=1").lines == ["a\t1", "b\t1", "c\t1"]
    assert (cli.folder / "out/part-00000").read_text() == "precious"
