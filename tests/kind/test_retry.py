"""A retry never mixes the work of old code with that of new code."""

from tests.support.kind.space import resource

CODE = """
def first(_, line):
    with open("/mapreduce/claims/data/runs", "a") as runs:
        runs.write(line)
    yield None, int(line) * 100

def second(_, n):
    yield None, n // 0
"""
STEPS = [{"mapper": {"function": name}} for name in ("first", "second")]
MENDED = CODE.replace("// 0", "// 1")


def failed_job(space, code):
    space.write({"in": "1\n2\n3\n"})
    job = space.start(code, steps=STEPS, workers={"count": 1}, faults={"maxAttempts": 1})
    job.wait().failed("ZeroDivisionError")
    return job


def retried(space, job, **changes):
    """The output, the records that the first step has been given, and what the status says."""
    job.patch(retry=1, **changes)
    space.kubectl("wait", "--for=condition=Complete", "mrj/test", "--timeout=2m")
    result = job.wait().succeeded()
    assert [step.statistics.input_records for step in result.status.steps] == [3, 3]
    said = " ".join(condition.message for condition in result.status.conditions)
    return result.lines, (space.folder / "runs").read_text(), said


def test_an_edit_of_the_resource_that_changes_a_finished_step_runs_it_again(space):
    job = failed_job(space, CODE)
    lines, runs, said = retried(space, job, code={"inline": MENDED.replace("100", "10")})
    assert (lines, runs) == (["10", "20", "30"], "123123")
    assert "step-1 runs again: the function `first` changed" in said


def test_a_config_map_that_is_mended_in_place_keeps_the_step_before(space):
    space.apply(resource("ConfigMap", "code", data={"job.py": CODE}))
    job = failed_job(space, {"configMap": {"name": "code"}})
    space.apply(resource("ConfigMap", "code", data={"job.py": MENDED}))
    lines, runs, said = retried(space, job)
    assert (lines, runs) == (["100", "200", "300"], "123")
    assert "runs again" not in said
