"""The files that a command reads, and those that it leaves for the output."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

FOLDER = '"${mapreduce_task_output_dir#file:}"'


def test_text_formats_stay_lines_beside_parquet(jobs):
    jobs.write({"in/a.csv": "a;b\n1;2\n", "in/b.jsonl": '{"a": 1}\n'})
    pq.write_table(pa.table({"a": [3]}), jobs.folder / "in/c.parquet")
    result = jobs.run(steps=[{"mapper": {"command": "cat"}}]).succeeded()
    assert [line.rstrip("\t") for line in result.lines] == ["a;b", "1;2", '{"a": 1}', '{"a":3}']


def test_files_in_the_tasks_output_folder_are_committed(jobs):
    command = f"mkdir {FOLDER}/seen; cat > {FOLDER}/seen/$mapreduce_task_partition"
    for text in ("old\n", "new\n"):
        jobs.write({"in/a": "a\n", "in/b": text})
        result = jobs.run(steps=[{"mapper": {"command": command}}], output={"ifExists": "replace"})
    assert result.succeeded().parts == {
        "part-00000": b"",
        "part-00001": b"",
        "seen/0": b"a\n",
        "seen/1": b"new\n",
    }


@pytest.mark.parametrize(
    ("name", "more", "message"),
    [
        ("same", {}, "2 tasks wrote same"),
        ("_SUCCESS", {}, "a name that the job itself uses"),
        ("early", {"reducer": {"builtin": "identity"}}, "the last step's reducers"),
    ],
)
def test_files_that_cannot_be_committed_fail_the_job(jobs, name, more, message):
    jobs.write({"in/a": "a\n", "in/b": "b\n"})
    jobs.run(steps=[{"mapper": {"command": f"cat > {FOLDER}/{name}"}, **more}]).failed(message)
