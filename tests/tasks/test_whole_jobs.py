"""Seeded jobs, from a manifest to committed files, give what an in-memory MapReduce gives."""

import pickle
from random import Random

import pytest

from mapreduce.shuffle.limits import LIMITS_VARIABLE
from mapreduce.values import capture
from tests.shuffle import generators
from tests.shuffle.engine import exactly, rank, reference
from tests.support.soak import soak

CODE = """
    import pathlib, pickle

    PAIRS = pickle.loads(pathlib.Path("table").read_bytes())

    def mapper(offset, line):
        for number in line.split():
            yield PAIRS[int(number)]

    def add(key, values):
        yield key, sum(values)

    def gather(key, values):
        yield key, list(values)

    def write(file, pairs):
        pickle.dump(list(pairs), file)
"""
ADD, GATHER, SUM = {"function": "add"}, {"function": "gather"}, {"builtin": "sum"}
STEPS = [{"reducer": GATHER}, {"reducer": SUM}, {"reducer": ADD}, {"combiner": ADD, "reducer": ADD}]


@pytest.mark.parametrize("seed", [*range(8), *map(soak, range(8, 24))])
def test_a_job_agrees_with_the_reference(jobs, monkeypatch, pytestconfig, seed):
    random, step = Random(seed), STEPS[seed % len(STEPS)]
    gathers = step["reducer"] is GATHER
    keys = [generators.key(random) for _ in range(random.choice([1, 6, 60]))]
    make_value = generators.value if gathers else lambda _: random.randint(-(2**64), 2**64)
    pairs = [(random.choice(keys), make_value(random)) for _ in range(150)]
    text = "".join(str(number) + random.choice("   \n") for number in range(len(pairs)))
    jobs.write({"table": pickle.dumps(pairs), "in": text})
    # The table holds instances of the generators' own classes.
    monkeypatch.setenv("PYTHONPATH", str(pytestconfig.rootpath))
    spill, partitioner = random.choice([1, 700, 1 << 20]), random.choice(["hash", "range"])
    monkeypatch.setenv(LIMITS_VARIABLE, f"spill_bytes={spill},fan_in={random.choice([2, 256])}")
    result = jobs.run(
        CODE,
        processes=2 if seed % 7 == 0 else 0,
        files={"table": "table"},
        inputs=[{"path": "in", "splitSize": random.choice([17, 100, 10_000])}],
        steps=[step | {"mapper": {"function": "mapper"}, "partitioner": {"builtin": partitioner}}],
        partitions=random.choice([1, 2, 7]),
        output={"writer": "write"},
    )
    found = [pair for part in result.succeeded().parts.values() for pair in pickle.loads(part)]
    if partitioner == "hash":
        found.sort(key=lambda pair: rank(pair[0]))
    reduce = capture if gathers else sum
    expected = [(key, reduce(values)) for key, values in reference([pairs])]
    assert exactly(found) == exactly(expected)


def test_a_writer_may_keep_its_text_wrapper_until_close(jobs):
    code = """
        import io
        class Writer:
            def __call__(self, file, pairs):
                self.text = io.TextIOWrapper(file)
                self.text.writelines(f"{line}!\\n" for _, line in pairs)
            def close(self):
                self.text.close()
    """
    jobs.write({"in": "a\nb\n"})
    steps = [{"mapper": {"builtin": "identity"}}]
    result = jobs.run(code, steps=steps, output={"writer": "Writer"})
    assert result.succeeded().lines == ["a!", "b!"]
