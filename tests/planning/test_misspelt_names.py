import pytest

from mapreduce.errors import JobError

MAPPER = "def mapper(_, line): yield line, 1\n"


def defining(*names):
    return "".join(f"def {name}(key, value): pass\n" for name in names)


@pytest.mark.parametrize(
    ("code", "message"),
    [
        (defining("mapper", "reduce"), "no reducer, and nothing uses reduce: rename it"),
        (defining("mapper", "reduce_counts"), "nothing uses reduce_counts"),
        (defining("WordCountMapper", "reducer"), "nothing uses WordCountMapper"),
        (defining("maper", "reducer"), "no mapper, and nothing uses maper"),
        (defining("map", "reducer", "Combiner"), "(?s)uses map:.*uses Combiner:"),
        (MAPPER + "def reduce(key, values): return reduce(key, values)", "uses reduce"),
        (MAPPER + "import functools\n@functools.cache\ndef reduce(k, v): pass", "uses reduce"),
        (MAPPER + "from helpers import reduce", "uses reduce"),
    ],
)
def test_a_misspelt_function_of_the_default_step_is_refused(stage, code, message):
    given = {"in/a": "a", "job.py": code, "helpers.py": defining("reduce")}
    with pytest.raises(JobError, match=message):
        stage(given=given, code={"file": "job.py"})


@pytest.mark.parametrize(
    "code",
    [
        MAPPER + defining("parse", "helper", "combine_all_files"),
        MAPPER + "from functools import reduce",
        MAPPER + defining("reduce") + "reducer = None",
        "def reduce(line): return 1\ndef mapper(_, line): yield line, reduce(line)",
    ],
)
def test_a_function_that_only_resembles_one_is_accepted(stage, code):
    assert stage(code).run() == ["a\t1"]
