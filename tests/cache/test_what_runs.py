"""Each change runs what it must and no more, and gives what an empty cache would."""

import os
import shutil

import pytest

from tests.cache.daily import day, lines, result_of

EVERY_DAY = {day(2), day(4), day(6)}
MAP, REDUCE = {"mapper": {"function": "mapper"}}, {"reducer": {"function": "reducer"}}
SECOND = {"mapper": {"function": "by_length"}, "reducer": {"builtin": "identity"}}


def test_nothing_runs_after_a_comment_or_with_another_name_workers_or_output(daily):
    daily.spec = {"steps": [MAP | REDUCE, SECOND], "partitions": 2}
    first = daily.run()
    assert daily.use[0].reason == "the cache has no earlier run of it"
    daily.code += "\n# A comment.\n"
    again = daily.run(name="other", workers={"count": 7, "slots": 2})
    assert daily.calls == set()
    assert result_of(again) == result_of(first)
    use = daily.use[0]
    assert (use.maps_reused, use.reduces_reused, use.maps_run, use.reason) == (3, 2, 0, "")
    assert use.saved_seconds > 0
    assert again.status.steps[0].map.completed == 3


def test_only_new_and_changed_files_are_mapped_wherever_they_sort(daily):
    daily.run()
    daily.add(1, 5)
    daily.jobs.write({day(6): lines(60)})
    shutil.rmtree(daily.folder / "in/04")
    assert daily.check() == {day(1), day(5), day(6), "reducer"}
    assert (daily.use[0].maps_reused, daily.use[0].reason) == (1, "the input `in` changed")


def test_an_edit_that_keeps_the_size_and_the_modification_time_is_a_change(daily):
    daily.run()
    file = daily.folder / day(4)
    before = file.stat()
    file.write_text(file.read_text().swapcase().replace("I", "O"))
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert daily.check() == {day(4), "reducer"}


def test_a_small_file_brings_only_a_few_neighbours(daily):
    daily.jobs.write({f"in/small/{number:03d}": "oak\n" for number in range(0, 80, 2)})
    daily.run()
    assert daily.use[0].maps_run < 25
    daily.jobs.write({"in/small/021": "elm\n"})
    assert 1 <= len(daily.check() - {"reducer"}) <= 9


def test_a_change_runs_its_step_and_those_after_it(daily):
    daily.spec = {"steps": [MAP | REDUCE, SECOND]}
    daily.run()
    daily.edit("yield len(lengths), word", "yield -len(lengths), word")
    assert daily.check() == {"by_length"}
    daily.edit("list(lengths)", "sorted(lengths)[1:]")
    assert daily.check() == {"reducer", "by_length"}
    assert daily.use[0].reason == "the function `reducer` changed"
    daily.edit("word.lower()", "word.upper()")
    assert daily.check() == EVERY_DAY | {"reducer", "by_length"}
    assert daily.use[0].reason == "the function `clean` changed"


SUM, UNIQ = {"builtin": "sum"}, {"command": "uniq -c"}
KINDS_OF_MAPPER = """
import pyarrow, time

class Mapper:
    __call__ = staticmethod(mapper)

    def close(self):
        task.count("closed")
        yield "end", 0

def costly(offset, line):
    time.sleep(0.004)
    yield from mapper(offset, line)

def batches(batch):
    called(task.input_path)
    lines = batch.column("value").to_pylist()
    yield pyarrow.table({"key": lines, "value": pyarrow.array(map(len, lines), pyarrow.int8())})

def sets(offset, line):
    called(task.input_path)
    yield from (("a", {*range(8 * size, 0, -8)}) for size in range(30))

def listing(key, values):
    yield key, str(list(map(list, values)))

def equal_keys(offset, line):
    called(task.input_path)
    yield from zip([1, 1.0, "1", True, 1], range(offset, offset + 5))
"""


@pytest.mark.parametrize(
    ("mapper", "reducers"),
    [
        ({"function": "mapper"}, [SUM, REDUCE["reducer"], UNIQ]),
        ({"function": "Mapper"}, [REDUCE["reducer"], SUM]),
        ({"function": "costly"}, [UNIQ, {"builtin": "max"}]),
        ({"function": "batches", "batchSize": 4}, [UNIQ, SUM]),
        ({"function": "equal_keys"}, [SUM, UNIQ]),
        ({"command": "echo $map_input_file >> LOG; sed 's/$/\t1/'"}, [SUM, UNIQ]),
    ],
)
def test_no_mapper_is_called_for_another_kind_of_reducer(daily, mapper, reducers):
    daily.code += KINDS_OF_MAPPER
    if "command" in mapper:
        mapper = {"command": mapper["command"].replace("LOG", str(daily.log))}
    first, *others = ([{"mapper": mapper, "reducer": reducer}] for reducer in reducers)
    daily.run(steps=first)
    assert len(daily.calls - {"reducer"}) == 3
    for steps in others:
        assert daily.check(steps=steps) <= {"reducer"}
        use = daily.use[0]
        assert (use.maps_reused, use.reason) == (3, "the step's `reducer` changed")
        assert daily.run(steps=steps).lines == daily.run(steps=steps, cache=None).lines


def test_a_set_among_kept_pairs_reaches_the_reducer_in_the_same_order(daily):
    daily.code += KINDS_OF_MAPPER
    step = {"mapper": {"function": "sets"}, "reducer": {"function": "listing"}}
    daily.run(steps=[step])
    assert daily.check(steps=[step | {"combiner": {"builtin": "identity"}}]) == set()


def test_what_a_combiner_counted_is_not_kept_with_the_mappers_pairs(daily, monkeypatch):
    monkeypatch.setenv("MAPREDUCE_SHUFFLE_LIMITS", "spill_bytes=900")
    daily.code += (
        "def first(word, lengths):\n    task.count('first')\n    yield word, next(lengths)\n"
    )
    step = MAP | {"combiner": {"function": "first"}}
    daily.run(steps=[step | REDUCE])
    assert daily.check(steps=[step | {"reducer": UNIQ}]) == set()
    assert daily.status.counters["first"] > 0


@pytest.mark.parametrize("fact", ["1", "len(task.input_path)"])
def test_a_combiner_is_made_and_called_for_kept_pairs_as_for_a_mapper(daily, fact):
    daily.code += f"""
class Combiner:
    def __init__(self):
        task.count("made")

    def __call__(self, word, lengths):
        yield word, {fact}
"""
    step = MAP | {"combiner": {"function": "Combiner"}}
    daily.run(steps=[step | REDUCE])
    assert daily.check(steps=[step | {"reducer": UNIQ}]) == set()
    assert daily.status.counters["made"] == 3


def test_a_range_step_calls_no_mapper_to_find_its_boundaries(daily):
    step = MAP | {"partitioner": {"builtin": "range"}}
    daily.run(steps=[step | {"reducer": UNIQ}], partitions=1)
    assert daily.check(steps=[step | REDUCE], partitions=3) == {"reducer"}


def test_a_dry_run_foresees_that_another_reducer_needs_no_mapper(daily):
    daily.run(steps=[MAP | {"reducer": SUM}])
    assert "would run 0 of 3 map tasks" in daily.dry_run(steps=[MAP | REDUCE])


def test_a_function_does_not_run_again_for_its_reducers_script(daily):
    daily.spec = {"steps": [MAP | {"reducer": {"command": "./r.sh"}}], "files": {"r.sh": "r.sh"}}
    for script in ("cat", "wc -l"):
        daily.jobs.write({"r.sh": f"#!/bin/sh\n{script}\n"})
        daily.run()
    assert (daily.calls, daily.use[0].reason) == (set(), "the file `r.sh` changed")


def test_a_param_or_a_side_file_counts_where_it_can_be_read(daily):
    daily.edit("list(lengths)", "task.params['unit'] + open('note').read()")
    daily.jobs.write({"note": "a"})
    daily.spec = {"files": {"note": "note"}}
    daily.run(params={"unit": "m", "scheduledTime": "1"})
    daily.run(params={"unit": "m", "scheduledTime": "2"})
    assert daily.calls == set()
    assert daily.check(params={"unit": "km"}) == {"reducer"}
    assert daily.use[0].reason == "the param `unit` changed"
    daily.jobs.write({"note": "b"})
    assert "reducer" in daily.check(params={"unit": "km"})


def test_a_window_that_has_moved_maps_the_new_day(daily):
    daily.spec = {"inputs": [{"path": "in/$(a)"}, {"path": "in/$(b)"}]}
    daily.run(params={"a": "02", "b": "04"})
    assert daily.check(params={"a": "04", "b": "06"}) == {day(6), "reducer"}


@pytest.mark.parametrize(
    "step",
    [
        {},
        {"partitioner": {"builtin": "range"}, "order": ["desc"]},
        pytest.param({"partitioner": {"function": "by_initial"}}, marks=pytest.mark.soak),
        pytest.param(
            {"combiner": {"command": "cat"}, "reducer": {"command": "uniq -c"}},
            marks=pytest.mark.soak,
        ),
    ],
)
def test_kept_work_depends_on_neither_r_nor_the_boundaries(daily, step):
    daily.code += "def by_initial(word, partitions):\n    return ord(word[0]) % partitions\n"
    daily.spec = {"steps": [MAP | REDUCE | step]}
    daily.run(partitions=2)
    daily.add(3)
    assert daily.check(partitions=3) - {"reducer"} == {day(3)}
    assert len([part for part in daily.run(partitions=3).parts.values() if part]) > 1


@pytest.mark.parametrize("output", [{"format": "parquet"}, {"folder": {"function": "initial"}}])
def test_the_parts_of_a_map_only_step_take_their_new_numbers(daily, output):
    daily.code += "def initial(word, length):\n    return word[0]\n"
    daily.spec = {"steps": [MAP], "output": output}
    daily.run()
    daily.add(1)
    assert daily.check() == {day(1)}


def test_a_later_step_maps_only_the_parts_that_are_new(daily):
    daily.code += "def later(word, length):\n    called(word)\n    yield word, length\n"
    daily.spec = {"steps": [MAP, {"mapper": {"function": "later"}}]}
    daily.jobs.write({day(n): f"{'x' * 70_000}{n}\n" for n in (2, 4)} | {day(6): "oak\n"})
    daily.run()
    daily.jobs.write({day(1): "elm\n"})
    assert daily.check() == {day(1), "elm"}


@pytest.mark.parametrize("fact", ["task.id", "task.previous['lines']", "task.input_path"])
def test_what_a_function_reads_of_its_task_is_never_stale(daily, fact):
    daily.check_after_a_new_day(fact)


def test_a_higher_limit_maps_nothing_again_and_retries_try_skipped_records_again(daily):
    daily.jobs.write({day(4): "bad\noak\n", day(6): "bad\n"})
    daily.spec = {"faults": {"maxSkippedRecords": 2}}
    daily.run()
    assert daily.check(faults={"maxSkippedRecords": 5}) == set()
    daily.jobs.run(**daily.arguments(faults={"maxSkippedRecords": 1})).failed("2 records failed")
    steps = [{"mapper": {"function": "mapper", "retries": 1}} | REDUCE]
    assert "would run 2 of 3 map tasks" in daily.dry_run(steps=steps)
    daily.run(steps=steps)
    assert daily.calls - {"reducer"} == {day(4), day(6)}


def test_the_limit_holds_for_the_records_that_all_reused_steps_skipped(daily):
    daily.jobs.write({day(4): "bad\nodd\n"})
    daily.code += "def later(word, _):\n    assert word != 'odd', 'an odd word'\n"
    daily.spec = {"steps": [MAP, {"mapper": {"function": "later"}}]}
    daily.run(faults={"maxSkippedRecords": 2})
    daily.jobs.run(**daily.arguments(faults={"maxSkippedRecords": 1})).failed("2 records failed")


def test_skipped_records_are_listed_again_and_fail_a_job_that_allows_none(daily):
    daily.jobs.write({day(4): "bad\noak\n"})
    daily.spec = {"faults": {"maxSkippedRecords": 1}}
    daily.run()
    daily.add(1)
    assert daily.check() == {day(1), "reducer"}
    assert daily.status.statistics.skipped_records == 1
    daily.jobs.run(**daily.arguments(faults={"maxAttempts": 1})).failed("a bad line")


def test_a_version_runs_everything_and_a_step_without_the_cache_always_runs(daily):
    daily.spec = {"steps": [MAP | REDUCE | {"cache": False}, SECOND]}
    daily.run()
    daily.run()
    assert daily.calls == EVERY_DAY | {"reducer"}
    assert daily.use[0].reason == "the step has `cache: false`"
    daily.run(cache={"path": "cache", "version": "2"})
    assert "by_length" in daily.calls
    assert daily.use[1].reason == "`cache.version` changed"


def test_a_step_after_one_that_gives_something_else_runs_again(daily):
    daily.edit("list(lengths)", "[1] * int(open(CALLS + '-size').read())")
    daily.spec = {"steps": [MAP | REDUCE | {"cache": False}, SECOND]}
    for size in "12":
        daily.jobs.write({"calls-size": size})
        assert {line.split()[0] for line in daily.run().lines} == {size}


def test_the_rounds_of_a_loop_are_reused(daily):
    daily.code += """
def halve(word, length):
    called("halve")
    task.count("long", length > 3)
    yield word, length // 2
"""
    loop = {"mapper": {"function": "halve"}, "repeat": {"max": 9, "while": "long"}}
    daily.spec = {"steps": [MAP, loop]}
    daily.run()
    assert daily.check() == set()
    assert daily.status.steps[1].round > 1


def test_a_command_runs_again_only_if_its_own_files_or_variables_change(daily):
    tell = f"#!/bin/sh\necho %s >> {daily.log}\n"
    scripts = {
        "map.sh": tell % "$(basename $(dirname $map_input_file))" + 'sed "s/^/$tag /"\n',
        "reduce.sh": tell % "reducer" + "cat\n",
    }
    daily.jobs.write(scripts)
    step = {"mapper": {"command": "map.sh"}, "reducer": {"command": "./reduce.sh"}}
    daily.code, daily.spec = None, {"steps": [step], "files": {name: name for name in scripts}}
    daily.run(params={"tag": "a", "scheduledTime": "1"})
    daily.add(1)
    assert daily.check(params={"tag": "a", "scheduledTime": "2"}) == {"01", "reducer"}
    daily.jobs.write({"reduce.sh": tell % "reducer" + "wc -l\n"})
    assert daily.check(params={"tag": "a"}) == {"reducer"}
    assert daily.use[0].reason == "the file `reduce.sh` changed"
    assert daily.check(params={"tag": "b"}) == {"01", "02", "04", "06", "reducer"}


def test_single_files_are_restored_under_their_own_names(daily):
    daily.code += "def page(offset, line):\n    yield f'part-1/{task.input_path}.{offset}', b'x'\n"
    daily.spec = {"steps": [{"mapper": {"function": "page"}}], "output": {"format": "files"}}
    daily.run()
    daily.add(1)
    daily.check()
    assert (daily.use[0].maps_reused, daily.use[0].maps_run) == (3, 1)
