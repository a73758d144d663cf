"""A stateless command's runs are shared and kept, and print what one run would."""

import shutil

import pytest

from mapreduce.shuffle.limits import LIMITS_VARIABLE
from mapreduce_operator.api.resource import ManifestError
from tests.slices.costly import calls, numbers, processes, repeated

SUM = (
    'awk \'$1 != k && NR > 1 {print k "\\t" n; n = 0} {k = $1; n += $2} '
    'END {if (NR) print k "\\t" n}\''
)


def noting(jobs, test="true"):
    """`$PPID` is the slot."""
    return (
        f'while read n; do {test} || exit 1; sleep 0.02; echo "$PPID $n" >>{jobs.folder}/calls; '
        'echo reporter:counter:a,b,1 >&2; echo "$n $map_input_length $mapreduce_job_maps"; done'
    )


def test_a_slow_mapper_is_shared_and_its_finished_runs_are_kept(jobs):
    jobs.write({"in/a": numbers(80)})
    command = noting(jobs, f"[ $n != 70 ] || ! mkdir {jobs.folder}/failed")
    steps = [{"mapper": {"command": command, "stateless": True}}]
    result = jobs.run(steps=steps, processes=2, faults={"maxSkippedRecords": 1}).succeeded()
    assert [line.strip() for line in result.lines] == [f"{n} 230 1" for n in range(80)]
    assert len(processes(jobs)) == 2 and len(calls(jobs)) == 80 and not repeated(jobs)
    assert result.status.counters == {"a.b": 80}
    (failure,) = result.status.failures
    assert "exited with status 1, on in/a" in failure.message


def test_no_key_is_cut_in_two(jobs, monkeypatch):
    monkeypatch.setenv(LIMITS_VARIABLE, "block_bytes=2000")
    jobs.write({"in/a": "".join(f"k{min(n % 50, 11)}\t{n}\n" for n in range(2000))})

    def run(stateless):
        reducer = {"command": SUM, "stateless": stateless}
        result = jobs.run(
            steps=[{"mapper": {"command": "cat"}, "reducer": reducer, "partitions": 2}]
        )
        parts = [path.read_bytes() for path in sorted(result.succeeded().output.glob("part-*"))]
        assert len(result.lines) == 12
        shutil.rmtree(result.output)
        return parts

    assert run(True) == run(False)


def test_side_files_are_refused(jobs):
    jobs.write({"in/a": "1\n"})
    command = "cat >${mapreduce_task_output_dir#file:}/side"
    jobs.run(steps=[{"mapper": {"command": command, "stateless": True}}]).failed(
        "remove `stateless`"
    )


def test_a_reducer_that_finds_its_own_groups_cannot_be_stateless(jobs):
    step = {"reducer": {"command": "cat", "stateless": True}, "streaming": {"sortBy": "-k2,2n"}}
    with pytest.raises(ManifestError, match="only the command knows"):
        jobs.run(steps=[step])
