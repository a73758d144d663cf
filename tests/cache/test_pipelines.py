"""What a cache keeps of a pipeline whose shuffle changes."""

import pytest

import mapreduce_operator as mr


def test_an_operation_with_a_step_of_its_own_is_kept_for_any_aggregate(jobs):
    jobs.write({"in/a": "1\n2\n3\n"})
    groups = mr.read(jobs.folder / "in").map(int, cache=True).group_by(lambda number: number % 2)
    with mr.here(sequential=True, progress=False, cache=jobs.folder / "cache"):
        groups.sum().write(jobs.folder / "sums")
        use = groups.max().write(jobs.folder / "highest").steps[0].cache
    assert (use.maps_reused, use.maps_run) == (1, 0)


@pytest.mark.soak
def test_a_sort_gives_the_same_from_work_that_was_kept_for_fewer_partitions(jobs):
    jobs.write({"in/a": "".join(f"{n % 3}{'x' * 50_000}\n" for n in range(120))})
    records = mr.read(jobs.folder / "in").sort_by(lambda line: line[0])

    def size(partitions, cache, name):
        options = {"partitions": partitions, "cache": jobs.folder / cache}
        with mr.here(sequential=True, progress=False, **options):
            return records.write(jobs.folder / name).statistics.intermediate_bytes

    size(2, "cache", "few")
    assert size(200, "cache", "kept") == size(200, "empty", "fresh")
