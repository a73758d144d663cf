"""Each command line runs under real Hadoop and under `mapreduce streaming`."""

import bz2
import gzip
import json
import shlex
from pathlib import Path

import pytest
from typer.testing import CliRunner

from mapreduce_operator.api.manifest import read_manifest
from mapreduce_operator.cli.app import app
from mapreduce_operator.client.run_locally import RunSettings, run_locally
from mapreduce_operator.local.request import RunListener
from tests.hadoop import corpus
from tests.support.hadoop.server import JavaServer
from tests.support.jobs import Jobs

pytestmark = [pytest.mark.hadoop, pytest.mark.xdist_group("hadoop")]

LIB = "org.apache.hadoop.mapred.lib"
BY_FIELDS = f"-partitioner {LIB}.KeyFieldBasedPartitioner"
COMPARED = f"-D mapreduce.job.output.key.comparator.class={LIB}.KeyFieldBasedComparator"
PARTITION, SORT = (f"-D mapreduce.partition.key{n}.options" for n in ("partitioner", "comparator"))
COMPRESS = "mapreduce.output.fileoutputformat.compress"
WORDCOUNT = "-files @scripts/words.py,@scripts/total.py -mapper words.py -reducer total.py"

# In these, no two records have one key and different values, or the reducer ignores their order.
EXACT = {
    "wordcount": f"{WORDCOUNT} -input @text -numReduceTasks 3",
    "combiner": f"{WORDCOUNT} -combiner 'python3 total.py' -input @text -numReduceTasks 4",
    "compressed input": f"{WORDCOUNT} -input @packed/a.gz,@packed/b.bz2 -input '@text/{{a,c}}*'",
    "gzip output": f"""-D {COMPRESS}=true
        -D {COMPRESS}.codec=org.apache.hadoop.io.compress.GzipCodec
        -input @text -mapper cat -reducer 'uniq -c' -numReduceTasks 2""",
    "cat and wc": "-input @text -mapper /bin/cat -reducer wc -numReduceTasks 2",
    "sort with no reducer": "-D mapred.reduce.tasks=5 -input @text -mapper cat",
    "awk": r"""-input @sales -numReduceTasks 3 -mapper "awk -v 'OFS=\t' '{ print $1, $2 }'"
        -reducer "awk '{ s[$1] += $2 } END { for (k in s) print k, s[k] | \"sort\" }'" """,
    "map-only grep": """-D stream.non.zero.exit.is.failure=false -input @text
        -mapper 'grep "river Ferry"' -reducer NONE""",
    "map-only wc": "-input @text -input @packed/a.gz -mapper 'wc -l' -numReduceTasks 0",
    "awkward bytes, map-only": "-input @awkward -mapper cat -numReduceTasks 0",
    "printed line ends": r"""-input @awkward -numReduceTasks 0
        -mapper "awk '{ printf \"%d\rb\tc\r\n\nd\", NR }'" """,
    "splits and environment": """-D fs.local.block.size=2500 -D my.own-setting=7
        -files @scripts/where.sh -input @even -mapper where.sh -cmdenv GREETING=a=b
        -reducer NONE""",
    "reducers with no input": """-files @scripts/count.sh -input @ties -mapper cat
        -reducer count.sh -numReduceTasks 5""",
    "secondary sort": f"""-D stream.num.map.output.key.fields=2 {PARTITION}=-k1,1 {COMPARED}
        {SORT}='-k1,1 -k2,2nr' -input @sales -mapper cat -reducer cat {BY_FIELDS}
        -numReduceTasks 4""",
    "secondary sort with a combiner": f"""-D stream.num.map.output.key.fields=2
        -D stream.num.reduce.output.key.fields=2 {PARTITION}=-k1,1 {COMPARED} {SORT}='-k1,1r -k2n'
        -input @sales -mapper cat -combiner cat -reducer cat {BY_FIELDS} -numReduceTasks 3""",
    "old names": f"""-D stream.map.output.field.separator=. -D stream.num.map.output.key.fields=4
        -D map.output.key.field.separator=. -D num.key.fields.for.partition=2
        -D mapred.output.key.comparator.class={LIB}.KeyFieldBasedComparator
        -D mapred.text.key.comparator.options='-k3,3nr -k1,2 -k4' -D mapred.reduce.tasks=6
        -input @addresses -mapper cat -reducer {LIB}.IdentityReducer {BY_FIELDS}""",
    "bytes of fields": f"""-D stream.num.map.output.key.fields=3 {PARTITION}='-k1.5,1.5 -k3.6 -k7'
        {COMPARED} {SORT}='-r -k3.5,3.5 -k2,2n' -input @sales -mapper cat {BY_FIELDS}
        -numReduceTasks 7""",
    "odd numbers": f"""-D stream.num.map.output.key.fields=2 {COMPARED} {SORT}=-k2,2n
        -input @numbers -mapper cat""",
    "key fields with no options": f"-input @text -mapper cat {BY_FIELDS} -numReduceTasks 3",
    "separators": """-D stream.map.output.field.separator=, -D stream.num.map.output.key.fields=2
        -D stream.reduce.input.field.separator=:: -D stream.reduce.output.field.separator=::
        -D mapred.textoutputformat.separator=' => ' -input @commas -mapper cat -reducer cat
        -numReduceTasks 2""",
    "aggregate": """-files @scripts/aggregates.py -input @sales -mapper aggregates.py
        -reducer aggregate -numReduceTasks 2""",
}
# In these, Hadoop leaves the order of a key's values open.
VALUES_IN_ANY_ORDER = {
    "values": "-input @sales -mapper cat -reducer cat -numReduceTasks 3",
    "awkward bytes": "-input @awkward -mapper cat -reducer cat -numReduceTasks 3",
    "key fields of awkward bytes": f"""{PARTITION}=-k1,1 -input @awkward -mapper cat {BY_FIELDS}
        -numReduceTasks 5""",
    "side files": """-files @side/names.txt#table,@scripts/lookup.py
        -archives @side/more.zip,@side/most.tar.gz#most -input @sales -numReduceTasks 2
        -mapper 'python3 lookup.py table more.zip/inner/names.txt most/names.txt'""",
}
FAILING = {
    "grep finds nothing": "-input @text -mapper 'grep nowhere'",
    "no shell": "-input @text -mapper 'cat | cat'",
}


class BothEngines:
    def __init__(self, server, data):
        self._server, self._data = server, data

    def words(self, line, output):
        words = [word.replace("@", f"{self._data}/") for word in shlex.split(line)]
        return [*words, "-output", str(output)]

    def hadoop(self, line, output):
        """Its counters, or None if it failed."""
        return json.loads(self._server.ask(json.dumps(self.words(line, output))))

    def ours(self, line, output):
        """By way of the printed manifest, so that files travel as they would to a cluster."""
        rendered = CliRunner().invoke(app, ["streaming", "--render", *self.words(line, output)])
        assert rendered.exit_code == 0, rendered.output
        (path := output.with_suffix(".yaml")).write_text(rendered.stdout)
        return run_locally(
            read_manifest(path, {}), RunSettings(sequential=True), RunListener()
        ).status

    def both(self, line, folder):
        theirs = self.hadoop(line, folder / "theirs")
        assert theirs, self._server.log_tail
        status = self.ours(line, folder / "ours")
        assert status.phase == "Succeeded", status.message
        built_in = ("org.apache.hadoop.mapreduce.", "Shuffle Errors.")
        assert status.counters == {n: v for n, v in theirs.items() if not n.startswith(built_in)}
        task = {n.removeprefix(f"{built_in[0]}TaskCounter."): v for n, v in theirs.items()}
        counts = status.steps[0].statistics
        assert counts.input_records == task["MAP_INPUT_RECORDS"]
        assert counts.map_output_records == task["MAP_OUTPUT_RECORDS"]
        assert counts.output_records == task.get(
            "REDUCE_OUTPUT_RECORDS", task["MAP_OUTPUT_RECORDS"]
        )
        return parts(folder / "ours"), parts(folder / "theirs")


def parts(folder):
    unpack = {".gz": gzip.decompress, ".bz2": bz2.decompress, "": bytes}
    found = {path.name: unpack[path.suffix](path.read_bytes()) for path in folder.glob("part-*")}
    assert any(found.values()) and (folder / "_SUCCESS").exists()
    return found


@pytest.fixture(scope="module")
def engines(tmp_path_factory):
    data = tmp_path_factory.mktemp("corpus")
    Jobs(data).write(corpus.files())
    for script in Path(data, "scripts").iterdir():
        script.chmod(0o755)
    with JavaServer("StreamingJobs", tmp_path_factory.mktemp("engines")) as server:
        yield BothEngines(server, data)


ON_EVERY_RUN = ("wordcount", "secondary sort", "aggregate", "gzip output")


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=() if n in ON_EVERY_RUN else pytest.mark.soak) for n in EXACT]
)
def test_the_parts_are_the_same_bytes(engines, tmp_path, name):
    ours, theirs = engines.both(EXACT[name], tmp_path)
    assert ours == theirs


@pytest.mark.parametrize("name", VALUES_IN_ANY_ORDER)
def test_the_parts_differ_only_in_the_order_of_values(engines, tmp_path, name):
    def outline(part):
        lines = part.splitlines()
        return [line.split(b"\t")[0] for line in lines], sorted(lines)

    ours, theirs = engines.both(VALUES_IN_ANY_ORDER[name], tmp_path)
    assert {n: outline(p) for n, p in ours.items()} == {n: outline(p) for n, p in theirs.items()}


def test_keys_that_compare_equal_are_all_kept(engines, tmp_path):
    line = f"""-D stream.num.map.output.key.fields=3 {COMPARED} {SORT}=-k3,3 -input @ties
        -mapper cat -reducer cat"""
    ours, theirs = engines.both(line, tmp_path)
    assert ours["part-00000"].splitlines() == sorted(theirs["part-00000"].splitlines())


@pytest.mark.parametrize("name", FAILING)
def test_the_same_jobs_fail(engines, tmp_path, name):
    assert engines.hadoop(FAILING[name], tmp_path / "theirs") is None
    assert "exited with status 1" in engines.ours(FAILING[name], tmp_path / "ours").message
