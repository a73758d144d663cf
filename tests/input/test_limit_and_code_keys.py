"""`inputs[].limit`, and input that travels with the code."""

import os

import pytest

COPY_BATCHES = "def copy(batch): yield from ((None, line) for line in batch['value'].to_pylist())"
LINES = "def mapper(_, line): yield None, line"


@pytest.mark.parametrize("mapper", [{"function": "mapper"}, {"function": "copy", "batchSize": 2}])
@pytest.mark.parametrize(("start", "limit"), [(0, 1), (1, 3), (3, 4)])
def test_a_limit_takes_the_first_records_and_opens_no_later_file(jobs, mapper, start, limit):
    jobs.write({"in/a": "1\n2\n3\n", "in/b": "4\n5\n6\n7\n", "in/c.gz": "not an archive"})
    inputs = [{"path": "in", "startAt": start, "limit": limit, "splitSize": 2}]
    result = jobs.run(f"{LINES}\n{COPY_BATCHES}", inputs=inputs, steps=[{"mapper": mapper}])
    assert result.succeeded().lines == list("1234")[start:limit]


def test_a_command_takes_no_limit(jobs):
    with pytest.raises(ValueError, match="can have no limit"):
        jobs.run(inputs=[{"path": "in", "limit": 1}], steps=[{"mapper": {"command": "cat"}}])


def test_a_key_of_the_config_map_is_input_whatever_its_time(jobs):
    touch = f"import os\nos.utime({str(jobs.folder / 'code/cities')!r})\n"
    jobs.write({"code/job.py": touch + LINES, "code/cities": "Oslo\nLima\n"})
    os.utime(jobs.folder / "code/cities", (0, 0))
    result = jobs.run({"configMap": {"name": "code"}}, inputs=[{"path": "code:///cities"}])
    assert result.succeeded().lines == ["Oslo", "Lima"]


def test_a_key_needs_a_config_map(jobs):
    jobs.run(LINES, inputs=[{"path": "code:///cities"}]).failed("code.configMap")
