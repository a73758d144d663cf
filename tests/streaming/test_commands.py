"""Commands in a manifest: alone, among functions, and when they behave badly."""

import gzip
import json
import sys

import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from mapreduce_operator.api.resource import ManifestError
from tests.support.waiting import wait_until

CAT, IDENTITY = {"command": "cat"}, {"builtin": "identity"}
WORDS = {"command": """awk '{ for (i = 1; i <= NF; i++) print $i "\\t1" }'"""}
TOTAL = {"command": """awk '{ n[$1] += $2 } END { for (w in n) print w "\\t" n[w] }' | sort"""}
MANY = "".join(f"line {number}\n" for number in range(300_000))
ONCE = {"maxAttempts": 1}


def mapped(jobs, command, text="a\n", **streaming):
    jobs.write({"in": text})
    step = {"mapper": {"command": command}, "streaming": streaming}
    return jobs.run(steps=[step], faults=ONCE, inputs=[{"path": "in", "splitSize": "1Gi"}])


def has_ended(pid_file):
    try:
        return psutil.Process(int(pid_file.read_text())).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


CODE = """
    def words(offset, line):
        for word in line.split():
            yield word, 1

    def total(word, counts):
        assert type(word) is str
        yield word, sum(map(int, counts))

    def by_first_letter(word, partitions):
        return word >= "b"
"""


@pytest.mark.parametrize("streaming", [{}, {"sortBy": "-k1,1"}], ids=["bytes", "fields"])
@pytest.mark.parametrize(
    "roles",
    [
        (WORDS, TOTAL, TOTAL),
        (WORDS, None, {"builtin": "sum"}),
        (WORDS, {"function": "total"}, {"function": "total"}),
        ({"function": "words"}, {"builtin": "sum"}, TOTAL),
        ({"function": "words"}, TOTAL, {"function": "total"}),
    ],
)
def test_commands_functions_and_builtins_mix(jobs, monkeypatch, roles, streaming):
    monkeypatch.setenv("MAPREDUCE_SHUFFLE_LIMITS", "spill_bytes=400,fan_in=2,block_bytes=8")
    jobs.write({"in/1": "b a é\n" * 20, "in/2": "a c d e f\n"})
    step = dict(zip(("mapper", "combiner", "reducer"), roles, strict=True))
    step |= {"partitioner": {"function": "by_first_letter"}, "streaming": streaming}
    assert jobs.run(CODE, steps=[step], partitions=2).succeeded().parts == {
        "part-00000": b"a\t21\n",
        "part-00001": "b\t20\nc\t1\nd\t1\ne\t1\nf\t1\né\t20\n".encode(),
    }


def test_a_join_of_a_command_and_a_function_keeps_input_order(jobs):
    jobs.write({"left": "k\tfrom a command\n", "right": "k\n"})
    inputs = [{"path": "left", "mapper": CAT}, {"path": "right", "mapper": {"function": "words"}}]
    result = jobs.run(CODE, inputs=inputs, steps=[{"reducer": IDENTITY}], partitions=3)
    assert result.succeeded().lines == ["k\tfrom a command", "k\t1"]


def test_bytes_survive_steps_and_functions_get_strings(jobs):
    jobs.write({"in": b"caf\xe9\t2\n\x00\x01\t3\n"})
    steps = [{"mapper": CAT}, {"reducer": {"function": "total"}}, {"mapper": CAT}]
    parts = jobs.run(CODE, steps=steps).succeeded().parts
    assert parts == {"part-00000": b"\x00\x01\t3\ncaf\xe9\t2\n"}


@pytest.mark.parametrize(
    ("mapper", "sort_by"), [(CAT, None), (CAT, "-nr"), ({"function": "words"}, None)]
)
def test_the_range_partitioner_gives_a_total_order(jobs, mapper, sort_by):
    numbers = [str(number * 7919 % 5003) for number in range(5003)]
    jobs.write({"in": "\n".join(numbers)})
    step = {"mapper": mapper, "reducer": CAT, "partitioner": {"builtin": "range"}}
    result = jobs.run(CODE, steps=[step | {"streaming": {"sortBy": sort_by}}], partitions=4)
    ordered = sorted(numbers, key=(lambda text: -int(text)) if sort_by else None)
    assert [line.split("\t")[0] for line in result.succeeded().lines] == ordered
    assert min(part.count(b"\n") for part in result.parts.values()) > 800


@pytest.mark.parametrize(
    ("name", "content", "options", "line"),
    [
        ("in.csv", b'a,b\n"1",2\n', {}, 'a,b|"1",2|'),
        ("in.jsonl.gz", gzip.compress(b'{"a":  1}'), {}, '{"a":  1}|'),
        ("in.csv", b'a,b\n"1",2\n', {"format": "csv"}, '{"a":"1","b":"2"}|'),
        ("in.txt", "é\r\n".encode("utf-16"), {"encoding": "utf-16"}, "é|"),
        ("in.txt", b"title\nrow\n", {"skipRows": 1}, "row|"),
        ("in.parquet", None, {}, '{"a":1}|'),
    ],
)
def test_what_a_mapper_reads(jobs, name, content, options, line):
    jobs.write({name: content or b""})
    if content is None:
        pq.write_table(pa.table({"a": [1]}), jobs.folder / name)
    step = {"mapper": {"command": "tr '\\n' '|'"}}
    result = jobs.run(inputs=[{"path": name, **options}], steps=[step])
    assert result.succeeded().lines == [line + "\t"]


def test_a_codec_that_we_lack_is_not_passed_off_as_text(jobs):
    jobs.write({"in/part-00000.snappy": b"\x00\x00\x00\x05"})
    jobs.run(steps=[{"mapper": CAT}]).failed("part-00000.snappy", "gzip")


def test_other_output_formats_take_the_key_and_the_value(jobs):
    jobs.write({"in": "a\tb\tc\n"})
    result = jobs.run(steps=[{"mapper": CAT}], output={"format": "jsonl"}).succeeded()
    assert list(map(json.loads, result.lines)) == [{"key": "a", "value": "b\tc"}]


def test_each_command_has_its_own_folder_with_the_files_and_the_code(jobs):
    jobs.write(
        {"in/1": "", "in/2": "", "tool.sh": "echo $greeting_text; cat job.py; ls; touch new"}
    )
    result = jobs.run(
        "x = 1\n",
        files={"tool": "tool.sh"},
        params={"greeting.text": "$(hello)"},
        steps=[{"mapper": {"command": "tool"}}],
    )
    assert (
        list(result.succeeded().parts.values()) == [b"$(hello)\t\nx = 1\t\njob.py\t\ntool\t\n"] * 2
    )


def test_a_code_file_is_job_py_here_as_on_a_cluster(jobs):
    jobs.write({"in": "", "mine.py": "x = 1\n"})
    result = jobs.run({"file": "mine.py"}, steps=[{"mapper": {"command": "cat job.py"}}])
    assert result.succeeded().lines == ["x = 1\t"]


def test_a_bad_archive_is_named(jobs):
    jobs.write({"in": "a\n", "lib.zip": "not a zip"})
    step = {"mapper": CAT, "streaming": {"archives": [{"file": "lib.zip", "folder": "lib"}]}}
    jobs.run(files={"lib.zip": "lib.zip"}, steps=[step]).failed("cannot unpack lib.zip")


@pytest.mark.parametrize(
    ("command", "phrases"),
    [
        (
            "echo reporter:status:busy >&2; echo oh no >&2; exit 3",
            ["status 3, on in", "was: busy", "oh no"],
        ),
        ("grep nothing", ["'grep nothing' exited with status 1", "ignoreExitStatus"]),
        ("head -c 70000000 /dev/zero", ["printed a line longer than 64 MiB"]),
        ("seq 300 | sed 's/.*/reporter:counter:a,&,1/' >&2", ["at most 200 counters"]),
        ("(while :; do echo late; sleep 0.1; done) &", ["still held its output"]),
    ],
)
def test_a_failure_names_its_cause(jobs, command, phrases):
    mapped(jobs, command).failed(*phrases)


@pytest.mark.parametrize(
    ("command", "phrase"),
    [("no-such-program", "not found"), ("kill $$", "signal"), ("kill -9 $$", "out of memory")],
)
def test_ignoring_the_status_does_not_hide_a_command_that_never_finished(jobs, command, phrase):
    mapped(jobs, command, ignoreExitStatus=True).failed(phrase)


def test_a_failed_attempt_counts_nothing(jobs):
    jobs.write({"in": "a\n"})
    command = "echo reporter:counter:g,n,5 >&2; cat; test ${mapreduce_task_attempt_id##*_} = 1"
    result = jobs.run(steps=[{"mapper": {"command": command}}]).succeeded()
    assert (result.lines, result.status.counters) == (["a\t"], {"g.n": 5})


@pytest.mark.parametrize("command", ["echo line 0", "head -n 1", "exec <&-; echo line 0"])
def test_input_that_is_never_read_is_still_counted(jobs, command):
    result = mapped(jobs, command, MANY).succeeded()
    assert result.lines == ["line 0\t"]
    assert result.status.steps[0].statistics.input_records == 300_000


def test_a_command_may_print_everything_before_it_reads(jobs):
    result = mapped(jobs, "seq 400000; wc -l", MANY).succeeded()
    assert result.lines[-2:] == ["400000\t", "300000\t"]


@pytest.mark.parametrize(
    "flood", [pytest.param("yes noise", marks=pytest.mark.soak), "cat /dev/zero"]
)
def test_a_flood_on_stderr_is_cut_short_in_the_log(jobs, capsys, flood):
    command = f"{flood} | head -c 30000000 >&2; printf '\\nreporter:counter:g,n,1' >&2; wc -l"
    result = mapped(jobs, command, MANY).succeeded()
    assert (result.lines, result.status.counters) == (["300000\t"], {"g.n": 1})
    log = result.log + capsys.readouterr().err
    assert "leaves out stderr" in log and len(log) < 12_000_000


@pytest.mark.parametrize("redirect", ["", ">/dev/null"])
def test_children_that_are_left_behind_are_ended(jobs, redirect):
    result = mapped(jobs, f"sleep 1000 {redirect} & echo $! > {jobs.folder}/pid; cat")
    if redirect:
        assert result.succeeded().lines == ["a\t"]
    else:
        # It might have printed later.
        result.failed("still held its output", "`wait`", ">/dev/null")
    wait_until(lambda: has_ended(jobs.folder / "pid"), "the child to end")


def test_what_a_child_prints_just_after_the_exit_is_kept(jobs):
    command = "(while kill -0 $$ 2>/dev/null; do :; done; echo last) & cat"
    assert mapped(jobs, command).succeeded().lines == ["a\t", "last\t"]


def test_a_hung_command_times_out_and_ends_with_its_task(jobs):
    jobs.write({"in": MANY})
    step = {"mapper": {"command": f"sleep 1000 & echo $! > {jobs.folder}/pid; wait"}}
    inputs = [{"path": "in", "splitSize": "1Gi"}]
    faults = ONCE | {"taskTimeout": "3s", "backupTasks": False}
    jobs.start(steps=[step], inputs=inputs, faults=faults, processes=1).wait().failed("progress")
    wait_until(lambda: has_ended(jobs.folder / "pid"), "the child to end")


def test_commands_get_buffered_output_and_not_the_workers_secret(jobs, monkeypatch):
    monkeypatch.setenv("PYTHONUNBUFFERED", "1")
    monkeypatch.setenv("MAPREDUCE_SECRET", "hush")
    script = "import os, sys; print(sys.stdout.write_through, os.getenv('MAPREDUCE_SECRET'))"
    assert mapped(jobs, f'{sys.executable} -c "{script}"').succeeded().lines == ["False None\t"]


@pytest.mark.parametrize(
    ("step", "phrase"),
    [
        ({"reducer": CAT, "groupBy": 1}, "steps[0].groupBy does not apply"),
        ({"reducer": IDENTITY, "streaming": {}}, "only to a step with a command"),
        ({"mapper": CAT, "streaming": {"sortBy": "-n"}}, "need a shuffle"),
        ({"reducer": CAT, "streaming": {"sortBy": "-k2,2g"}}, "'-k2,2g' is not"),
        ({"reducer": CAT, "streaming": {"outputSeparator": "\n"}}, "line break"),
    ],
)
def test_settings_that_cannot_apply_are_refused(jobs, step, phrase):
    with pytest.raises(ManifestError) as refusal:
        jobs.run(steps=[step])
    assert phrase in str(refusal.value)
