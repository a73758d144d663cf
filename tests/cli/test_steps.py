"""The table of steps, as `run` and `status` print it."""

import re
import signal

from tests.cli.test_run import HELD


def test_a_sequential_run_is_shown_as_it_goes_and_an_ordinary_one_resumes_it(cli, jobs, write_job):
    jobs.write({"in/a.txt": "tide\n"})
    steps = [{"name": "copy"}, {"name": "held", "mapper": {"function": "mapper"}}]
    write_job(HELD, params={"gate": str(cli.folder / "gate")}, steps=steps, workers={"count": 1})

    with cli.start("run", "job.yaml", "--sequential") as run:
        assert any(b"waiting with tide" in line for line in run.stderr)
        assert re.search(r"\nheld +0/1 \(1 running\)", cli("status", "test").out)
        assert cli("logs", "test").lines == ["[s1-map-00000.0] waiting with tide"]
        run.send_signal(signal.SIGINT)
        assert run.wait() == 130
    (cli.folder / "gate").touch()

    printed = cli("run", "job.yaml", "-o", "json")
    assert "resuming the last run" in printed.err
    assert printed.json["status"]["earlierSeconds"] > 0
    assert re.search(r"input +1 record,.*\n +output +1 record,", printed.err)
    assert re.search(
        r"STEP +TIME +IN +OUT.*\ncopy +[\d.]+s +1 +1.*\nheld +[\d.]+s +1 +1", printed.err
    )
    assert "\nheld:\n  Time: " in printed.err


def test_a_failed_job_ends_with_its_steps_and_waiting_for_it_gives_its_warnings(
    cli, jobs, write_job
):
    jobs.write({"in/a.txt": "hot\n" * 200})
    code = """
        def by_line(key, line):
            yield line, 1

        def broken(key, value):
            raise ValueError("no good")
    """
    first = {"name": "first", "mapper": {"function": "by_line"}, "reducer": {"builtin": "identity"}}
    write_job(code, steps=[first, {"name": "second", "mapper": {"function": "broken"}}])

    ran = cli("run", "job.yaml", "--workers", "1", code=1)
    waited = cli("status", "test", "--watch", code=1)

    for said in (ran.err, waited.err):
        assert re.search(r"\nfirst +[\d.]+s +200 +200.*\nFailed in .*no good", said, re.DOTALL)
        assert "in first, the key 'hot' has 100% of the records" in said
