"""What is known about the project that `mapreduce init` writes."""

SOUND_LINE = "    if not line.strip():"
BROKEN_LINE = '    if print("reading", offset) or "dawn" in line and int(line):'
SOME_COUNTS = {"the\t10", "lamp\t3", "keeper\t2", "fog\t1"}
DISTINCT_WORDS = 25


def assert_counts(said):
    assert set(said.lines) >= SOME_COUNTS
    assert len(said.lines) == DISTINCT_WORDS


def assert_names_the_line_and_the_record(text):
    assert 'job.py", line 11, in mapper' in text
    assert "pvc://data/input/lighthouse.txt, offset 108: 'At dawn the keeper" in text
    assert "ValueError: invalid literal for int()" in text
