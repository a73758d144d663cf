import io
import json

import pytest

from mapreduce_operator.cli.print_parts import print_parts
from mapreduce_operator.client.errors import CommandError
from mapreduce_operator.client.output_files import files_at
from mapreduce_operator.client.target import Target

CODE = """
    def mapper(_, line):
        yield line, len(line)

    def reducer(word, lengths):
        yield word, sum(lengths)
"""
ROWS = [{"key": "fog", "value": 3}, {"key": "marée", "value": 5}, {"key": "tide", "value": 4}]


@pytest.fixture
def printed(jobs, capsys):
    def run_and_print(**output):
        jobs.write({"in/a.txt": "tide\nfog\nmarée\n"})
        result = jobs.run(CODE, output=output, partitions=5).succeeded()
        print_parts(files_at(Target(local=True), str(result.output), None))
        return capsys.readouterr().out.splitlines()

    return run_and_print


@pytest.mark.parametrize("compression", ["gzip", "bzip2", "xz", "zstd"])
def test_text_is_decompressed(printed, compression):
    assert sorted(printed(compression=compression)) == ["fog\t3", "marée\t5", "tide\t4"]


def test_csv_has_one_header(printed):
    header, *rows = printed(format="csv", compression="gzip")

    assert (header, sorted(rows)) == ("key,value", ["fog,3", "marée,5", "tide,4"])


@pytest.mark.parametrize("format", ["jsonl", "parquet"])
def test_rows_are_json_lines(printed, format):
    assert list(map(json.loads, sorted(printed(format=format)))) == ROWS


def test_pairs_show_their_types(printed):
    assert sorted(printed(format="pairs")) == ["'fog'\t3", "'marée'\t5", "'tide'\t4"]


def test_a_folder_of_input_needs_no_marker(jobs, capsys):
    jobs.write({"in/a.txt": "tide\n"})

    print_parts(files_at(Target(local=True), str(jobs.folder / "in"), None))

    assert capsys.readouterr() == ("tide\n", "")


def test_a_damaged_part_is_named():
    with pytest.raises(CommandError, match=r"part-00003\.gz"):
        print_parts([("part-00003.gz", io.BytesIO(b"\x1f\x8b\x08\0\0\0\0\0\0\x03"))])


def test_unfinished_output_is_noted_and_a_reader_may_stop_early(cli, jobs):
    jobs.write({"out/part-00000": "line\n" * 500_000})

    with cli.start("cat", "./out") as cat:
        assert cat.stdout.readline() == b"line\n"
        cat.stdout.close()
        (note,) = cat.stderr.read().splitlines()

    assert note.endswith(b"has no _SUCCESS, so it may be incomplete")
