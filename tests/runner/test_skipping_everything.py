import pytest

ROWS = "".join(f'{{"name": "n{number}"}}\n' for number in range(5))
CODE = """
def good(_, row): yield row["name"], 1
def typo(_, row): yield row["nmae"], 1
def batch_typo(batch): yield batch.select(["nmae"])
def reduce_typo(key, rows): yield key, {}["nmae"]
def nothing(_, row): return []
"""


def run(jobs, text, *steps):
    jobs.write({"in.jsonl": text, "out/part-00000": "good\n"})
    return jobs.run(
        CODE,
        inputs=[{"path": "in.jsonl", "splitSize": 40}],
        steps=list(steps),
        faults={"maxSkippedRecords": 100},
        output={"ifExists": "replace"},
    )


def mapper(name, **more):
    return {"mapper": {"function": name, **more}}


@pytest.mark.parametrize(
    ("text", "steps", "message"),
    [
        (ROWS, [mapper("typo")], "step-1 skipped every record that it read (5). One: KeyError"),
        (ROWS, [mapper("typo"), {}], "step-1 skipped every record"),
        (ROWS, [{}, mapper("typo")], "step-2 skipped every record"),
        (ROWS, [mapper("batch_typo", batchSize=2)], "every record that it read (5)"),
        (ROWS + "{broken\n", [mapper("typo")], "every record that it read (6)"),
        ("{broken\n", [mapper("good")], "every record that it read (1)"),
        (
            ROWS,
            [mapper("good") | {"reducer": {"function": "reduce_typo"}}],
            "every key that it reduced (5). One: KeyError",
        ),
    ],
)
def test_a_step_that_skips_everything_fails_and_leaves_the_old_output(jobs, text, steps, message):
    assert run(jobs, text, *steps).failed(message).lines == ["good"]


@pytest.mark.parametrize(("name", "lines"), [("good", 1), ("nothing", 0)])
def test_one_record_that_is_not_skipped_is_enough(jobs, name, lines):
    result = run(jobs, '{"name": "n"}\n{broken\n', mapper(name)).succeeded()
    assert (len(result.lines), result.status.statistics.unreadable_records) == (lines, 1)


def test_a_join_that_skips_all_of_one_side_fails(jobs):
    jobs.write({"in.jsonl": ROWS})
    jobs.run(
        CODE,
        inputs=[{"path": "in.jsonl", **mapper(name)} for name in ("good", "typo")],
        steps=[{"reducer": {"builtin": "sum"}}],
        faults={"maxSkippedRecords": 100},
    ).failed("skipped every record that it read from inputs[1] (5). One: KeyError")
