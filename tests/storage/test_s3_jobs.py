"""Whole jobs from S3 to S3."""

import pytest

from tests.support.top_sessions import TopSessions


@pytest.mark.soak
def test_three_steps_give_duckdbs_answer(jobs, bucket):
    pipeline = TopSessions(bucket)
    pipeline.open_gate("join")
    pipeline.open_gate("sessions")
    pipeline.check(jobs.run(processes=2, **pipeline.spec()).status)


def test_a_failed_job_publishes_nothing_and_keeps_the_old_output(jobs, bucket):
    old = {"part-00000": b"old\n", "_SUCCESS": b""}
    bucket.write({"in/a": b"1\n", "in/b é: [x].TXT": b"x\n"})
    (bucket / "out").write(old)
    jobs.run(
        "def mapper(_, line): yield None, int(line)",
        inputs=[{"path": f"{bucket.path}/in", "splitSize": 2}],
        output={"path": f"{bucket.path}/out", "ifExists": "replace"},
    ).failed("ValueError", f"{bucket.path}/in/b é: [x].TXT, offset 0")
    assert (bucket / "out").read() == old
    assert not bucket.leftovers()


def test_a_commands_other_files_replace_the_old_ones(jobs, bucket):
    bucket.write({"in/a": b"new\n", "out/seen": b"old\n"})
    result = jobs.run(
        steps=[{"mapper": {"command": 'cat > "${mapreduce_task_output_dir#file:}/seen"'}}],
        inputs=[{"path": f"{bucket.path}/in"}],
        output={"path": f"{bucket.path}/out", "ifExists": "replace"},
    )
    assert result.status.phase == "Succeeded", result.status.message
    assert (bucket / "out").read()["seen"] == b"new\n"
    assert not bucket.leftovers()


def test_a_copy_with_no_rows_keeps_its_header(jobs, bucket):
    bucket.write({"in/a.csv": b"b,a\n"})
    paths = {"inputs": [{"path": f"{bucket.path}/in"}], "output": {"path": f"{bucket.path}/o.csv"}}
    jobs.run(steps=[{}], **paths)
    assert (bucket / "o.csv").read()["part-00000.csv"] == b"b,a\n"
