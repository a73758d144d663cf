"""Whole jobs of several steps, inputs and rounds."""

import json
import random

import pytest

SUM, IDENTITY = {"builtin": "sum"}, {"builtin": "identity"}


def function(name):
    return {"function": name}


def warnings(result):
    return [each.message for each in result.status.conditions if each.type == "Warning"]


def test_a_step_reads_any_earlier_one_with_its_types_and_counters(jobs):
    jobs.write({"in/a": "a b a\nb a c\n"})
    code = """
        from decimal import Decimal
        from mapreduce import task
        def words(_, line):
            for word in line.split():
                yield word, Decimal(1)
        def total(_, count):
            task.count("distinct")
            yield (0,), count
        def counted(word, count):
            yield (1,), {word: count}
        class Shares:
            def __call__(self, key, values):
                if key == (0,):
                    self.total = next(values)
                    yield "distinct", task.previous["distinct"]
                for value in values:
                    yield from ((word, repr(3 * n / self.total)) for word, n in value.items())
        """
    inputs = [{"path": "step://count", "mapper": function("counted")}, {"path": "step://total"}]
    steps = [
        {"name": "count", "mapper": function("words"), "reducer": SUM, "partitions": 3},
        {"name": "total", "mapper": function("total"), "reducer": SUM},
        {"inputs": inputs, "reducer": function("Shares"), "partitions": 1},
    ]
    result = jobs.run(code, steps=steps).succeeded()
    assert sorted(result.lines) == [
        "a\tDecimal('1.5')",
        "b\tDecimal('1')",
        "c\tDecimal('0.5')",
        "distinct\t3",
    ]
    assert warnings(result) == []


@pytest.mark.parametrize(
    ("key", "step", "fails"),
    [
        ("id", {}, True),
        ("id", {"disjointKeys": True}, False),
        ("id and int(id)", {}, False),
        ("(0, id)", {}, True),
        ("(0, id and int(id))", {}, False),
        ("(id, 0)", {"groupBy": 1, "order": ["desc"]}, True),
        ("(0, id)", {"groupBy": 1}, False),
    ],
)
def test_a_join_fails_if_its_keys_types_never_meet(jobs, key, step, fails):
    jobs.write({"left.csv": 'id\n7\n""\n', "right.jsonl": '{"id": 7}\n{"id": null}\n'})
    result = jobs.run(
        f"def mapper(_, row):\n  id = row['id'] or None\n  yield {key}, 1",
        inputs=[{"path": "left.csv"}, {"path": "right.jsonl"}],
        steps=[{"mapper": function("mapper"), "reducer": SUM, **step}],
    )
    if fails:
        result.failed("never meet", "string", "number", "disjointKeys")
        assert not result.output.exists()
    else:
        assert warnings(result.succeeded()) == []


@pytest.mark.parametrize("partitions", [1, 7])
def test_one_tuple_key_among_many_is_enough_for_a_join(jobs, partitions):
    jobs.write({"left.txt": "".join(f"{n}\n" for n in range(999)) + "A7\n", "right.txt": "A7\n"})
    result = jobs.run(
        "def mapper(_, id): yield (0, int(id) if id.isdigit() else id), 1",
        inputs=[{"path": "left.txt"}, {"path": "right.txt"}],
        steps=[{"mapper": function("mapper"), "reducer": SUM, "partitions": partitions}],
    )
    assert sum(line.endswith("\t2") for line in result.succeeded().lines) == 1


def test_secondary_sort_with_ranges_keeps_each_group_whole(jobs):
    chance = random.Random(2)
    events = [(int(chance.paretovariate(0.5)) % 40, chance.randrange(10**6)) for _ in range(2000)]
    jobs.write({"in/a.jsonl": "".join(f"[{user}, {time}]\n" for user, time in events)})
    step = {
        "mapper": function("mapper"),
        "reducer": function("reducer"),
        "partitioner": {"builtin": "range"},
        "groupBy": 1,
        "order": ["asc", "desc"],
        "partitions": 4,
    }
    result = jobs.run(
        "def mapper(_, e): yield e, e[1]\ndef reducer(k, times): yield k, str(list(times))",
        inputs=[{"path": "in", "splitSize": 5000}],
        steps=[step],
    ).succeeded()
    assert result.lines == [
        f"{user}\t{sorted((time for each, time in events if each == user), reverse=True)}"
        for user in sorted(dict(events))
    ]
    assert all(result.parts.values())


HALVING = """
    from mapreduce import task
    def parse(_, line):
        yield line, int(line)
    def halve(name, number):
        if number > 1:
            task.count("halved")
        task.count(f"round {task.round} after {task.previous['halved']}")
        yield name, max(number // 2, 1)
    """


def test_repeat_ends_after_a_round_that_counts_nothing(jobs):
    jobs.write({"in/a": "8\n2\n"})
    steps = [
        {"mapper": function("parse")},
        {"mapper": function("halve"), "repeat": {"max": 10, "while": "halved"}},
    ]
    result = jobs.run(HALVING, steps=steps).succeeded()
    assert result.lines == ["8\t1", "2\t1"]
    assert result.status.steps[1].round == 3
    assert warnings(result) == []
    rounds = ["round 0 after 0", "round 1 after 2", "round 2 after 1", "round 3 after 1"]
    assert result.status.counters == {"halved": 4} | dict.fromkeys(rounds, 2)


def test_repeat_stops_at_max_and_an_inputs_mapper_runs_only_first(jobs):
    jobs.write({"in/a": "64\n"})
    step = {"mapper": function("halve"), "reducer": IDENTITY, "repeat": {"max": 3}}
    inputs = [{"path": "in", "mapper": function("parse")}]
    assert jobs.run(HALVING, inputs=inputs, steps=[step]).succeeded().lines == ["64\t16"]


def test_params_reach_paths_files_and_code(jobs):
    jobs.write({"in/monday/a": "x\n", "in/tuesday/a": "y\n", "tuesday.table": "T"})
    result = jobs.run(
        """
        from mapreduce import task
        def mapper(_, line): yield line, open("table").read() + task.params["day"]
        """,
        params={"day": "tuesday"},
        inputs=[{"path": "in/$(day)"}],
        files={"table": "$(day).table"},
    )
    assert result.succeeded().lines == ["y\tTtuesday"]


def test_a_steps_output_has_the_same_name_in_every_run(jobs):
    jobs.write({"in/a": "1\nx\n"})
    result = jobs.run(
        "from mapreduce import task\ndef parse(_, line): yield task.input_path, int(line)",
        inputs=[{"path": "in", "splitSize": 2}],
        steps=[{"name": "lines"}, {"mapper": function("parse")}],
        faults={"maxSkippedRecords": 1},
    ).succeeded()
    assert result.lines == ["step://lines/part-00000\t1"]
    skipped = json.loads((result.output / "_skipped" / "part-00001.jsonl").read_text())
    assert (skipped["path"], skipped["position"]) == ("step://lines/part-00001", "pair 1")


def test_a_package_in_files_can_be_imported_and_hides_no_library(jobs):
    jobs.write({"in/a": "x\n", "other.py": "raise SystemExit"})
    jobs.write({"lib/__init__.py": "from .table import RATE", "lib/table.py": "RATE = 3"})
    code = "import colorsys, rates\ndef mapper(_, line): yield line, rates.RATE"
    result = jobs.run(code, files={"rates": "lib", "colorsys.py": "other.py"})
    assert result.succeeded().lines == ["x\t3"]
