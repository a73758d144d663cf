"""`mapreduce streaming`. tests/hadoop compares its results with Hadoop's."""

import json
import shlex
import subprocess

import pytest
import yaml
from typer.testing import CliRunner

from mapreduce_operator.cli.app import app
from mapreduce_operator.cli.streaming.arguments import split_command
from tests.support.jobs import MAPREDUCE

LEAST = "-input in -output out -mapper cat"


@pytest.fixture(autouse=True)
def _here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HADOOP_CONF_DIR", str(tmp_path))
    monkeypatch.setenv("HADOOP_USER_NAME", "etl")


def streaming(line):
    return CliRunner().invoke(app, ["streaming", *shlex.split(line)])


def rendered(line):
    result = streaming(f"--render {line}")
    assert result.exit_code == 0, result.output
    return list(yaml.safe_load_all(result.stdout))[-1]["spec"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("  cut  -f1 ", ["cut", "-f1"]),
        (r"awk -F'\t' '{ print $1 }'", ["awk", "-F", r"\t", "{ print $1 }"]),
        (r"""sed "s/'/\\/" a\ b""", ["sed", r"s/'/\\/", "a\\", "b"]),
        ("a '' | b\tc 'open end", ["a", "|", "b\tc", "open end"]),
    ],
)
def test_a_command_is_split_as_hadoop_splits_it(text, words):
    assert split_command(text) == words


def test_a_pasted_command_line_runs_here_and_refuses_to_run_twice(jobs):
    jobs.write({"in/a": "b\na\n", "bin/up.py": "import shout", "lib/shout/__init__.py": "print(1)"})
    line = """hadoop jar /opt/hadoop-streaming-3.4.2.jar -Dmapreduce.map.memory.mb=2048
        -files lib/shout -input in -output out$1.csv -mapper 'python3 -c "import shout"'
        -reducer 'cat - bin/up.py' -o json --workers 1"""
    command = [*MAPREDUCE, "streaming", *shlex.split(line)]
    first = subprocess.run(command, capture_output=True, text=True)
    assert first.returncode == 0, first.stderr
    assert "ignored, since the result is the same: -D mapreduce.map.memory.mb" in first.stderr
    assert json.loads(first.stdout)["status"]["phase"] == "Succeeded"
    assert (jobs.folder / "out$1.csv/part-00000").read_text() == "1\t\nimport shout\t\n"
    assert subprocess.run(command, capture_output=True).returncode == 1


def test_files_whose_names_cannot_be_keys_still_travel(jobs):
    jobs.write({"in": "", "job.py": "raise SystemExit\n", "random.py": "2\n", "a b/.c": "3\n"})
    line = """-files job.py,random.py,'a b' -input in -output out -reducer NONE
        -mapper 'cat job.py random.py "a b/.c"'"""
    jobs.write({"job.yaml": streaming(f"--render {line}").stdout})
    for name in ("job.py", "random.py"):
        (jobs.folder / name).unlink()
    result = CliRunner().invoke(app, ["run", "job.yaml", "--workers", "1"])
    assert result.exit_code == 0, result.output
    assert (jobs.folder / "out/part-00000").read_text() == "raise SystemExit\t\n2\t\n3\t\n"


def test_paths_are_on_the_default_file_system(jobs):
    site = "<property><name>fs.defaultFS</name><value>hdfs://site</value></property>"
    jobs.write({"core-site.xml": f"<configuration>{site}</configuration>"})
    spec = rendered("-input 'a,/b/{c,d}*' file:///e s3a://f/g hdfs:///h -output out -mapper cat")
    assert [source["path"] for source in spec["inputs"]] == [
        "hdfs://site/user/etl/a",
        "hdfs://site/b/c*",
        "hdfs://site/b/d*",
        "/e",
        "s3://f/g",
        "hdfs:///h",
    ]
    assert rendered(f"-fs other:9000 {LEAST}")["output"]["path"] == "hdfs://other:9000/user/etl/out"


def test_limits_on_failures_carry_over():
    line = "-D mapred.task.timeout=90000 -D mapreduce.map.maxattempts=2"
    spec = rendered(f"{line} -jobconf mapreduce.reduce.speculative=false {LEAST}")
    assert spec["faults"] == {"taskTimeout": "90000ms", "maxAttempts": 2, "backupTasks": False}


@pytest.mark.parametrize(
    ("line", "phrase"),
    [
        ("-input in -mapper cat", "-output is required"),
        ("-input in -output out", "-mapper is required"),
        (f"{LEAST} -reducer", "-reducer needs a value"),
        (f"{LEAST} -reducer wc l", "'l' belongs to no option"),
        (f"{LEAST} -mapper wc", "-mapper is given twice"),
        (f"{LEAST} -maper wc", "-maper is not an option"),
        (f"{LEAST} -lazyOutput", "-lazyOutput is not supported"),
        (f"{LEAST} -io typedbytes", "-io typedbytes is not supported"),
        (f"{LEAST} -inputformat SequenceFileAsTextInputFormat", "SequenceFileAsTextInputFormat"),
        (f"{LEAST} -partitioner com.example.Mine", "-partitioner com.example.Mine"),
        (f"{LEAST} -reducer com.example.Sum", "is a Java class"),
        (f"{LEAST} -numReduceTasks many", "takes a whole number"),
        (f"{LEAST} -files absent.py", "absent.py does not exist"),
        (f"{LEAST} -input 'day-?'", "the only wildcards"),
        (f"{LEAST} -D textinputformat.record.delimiter=x", "textinputformat.record.delimiter"),
        (f"{LEAST} -D mapreduce.map.failures.maxpercent=5", "may change the result"),
        (f"{LEAST} -D mapred.output.compress=true", "DefaultCodec is not supported: use GzipCodec"),
        (f"{LEAST} --submit", "a cluster cannot reach"),
    ],
)
def test_what_is_not_supported_is_refused_by_name(line, phrase):
    result = streaming(line)
    assert result.exit_code == 2
    assert phrase in result.stderr


@pytest.mark.parametrize(
    "setting",
    [
        "mapreduce.job.user.classpath.first=true",
        "mapreduce.task.userlog.limit.kb=1024",
        "mapreduce.job.speculative.slowtaskthreshold=2",
        "mapreduce.job.split.metainfo.maxsize=-1",
        "mapreduce.input.fileinputformat.list-status.num-threads=8",
        "mapreduce.fileoutputcommitter.cleanup-failures.ignored=true",
        "mapreduce.map.output.compress.codec=org.apache.hadoop.io.compress.SnappyCodec",
        "mapred.reduce.parallel.copies=20",
        "mapred.max.tracker.failures=8",
        "mapreduce.job.maxtaskfailures.per.tracker=8",
        "fs.s3a.connection.maximum=100",
        "fs.hdfs.impl.disable.cache=true",
        "fs.trash.interval=0",
        "stream.jobconf.truncate.limit=20000",
        "mapreduce.map.failures.maxpercent=0",
        "stream.map.output=text",
    ],
)
def test_a_property_that_changes_no_result_is_ignored_with_a_note(setting):
    result = streaming(f"--render {LEAST} -D {setting}")
    assert result.exit_code == 0, result.output
    assert f"the result is the same: -D {setting.partition('=')[0]}" in result.stderr


@pytest.mark.parametrize(
    "name",
    [
        "fs.s3a.endpoint",
        "fs.s3a.secret.key",
        "fs.permissions.umask-mode",
        "io.compression.codecs",
        "mapred.child.env",
        "mapred.input.dir",
        "mapred.input.format.class",
        "mapred.output.value.groupfn.class",
        "mapred.skip.map.max.skip.records",
        "mapreduce.input.linerecordreader.line.maxlength",
        "mapreduce.input.pathFilter.class",
        "mapreduce.job.cache.files",
        "mapreduce.job.output.group.comparator.class",
        "mapreduce.job.partitioner.class",
        "mapreduce.map.env.LANG",
        "mapreduce.map.skip.maxrecords",
        "mapreduce.output.fileoutputformat.outputdir",
        "stream.map.output",
        "stream.recordreader.class",
    ],
)
def test_a_property_that_may_change_the_result_is_refused(name):
    result = streaming(f"--render {LEAST} -D {name}=7")
    assert result.exit_code == 2 and f"-D {name} is not supported" in result.stderr


def test_files_too_large_to_travel_are_refused(jobs):
    jobs.write({"model": bytes(1_100_000)})
    assert "put the large ones on hdfs://" in streaming(f"--render {LEAST} -file model").stderr
