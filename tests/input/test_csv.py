import codecs
import csv
import gzip

import pytest

from mapreduce.errors import JobError, RecordError
from mapreduce.protocol.plan import Piece, Split
from tests.input.harness import Planned, planned

CLEAN = 'name,city\nZoë,"Oslo, NO"\nAl,"two\nlines"\n'
ROWS = [{"name": "Zoë", "city": "Oslo, NO"}, {"name": "Al", "city": "two\nlines"}]
SPLIT_SIZES = [1, 2, 7, 16, 1000]


def assert_reads(folder, name, data, expected, **options):
    for size in SPLIT_SIZES:
        plan = planned(folder, name, data, splitSize=size, **options)
        assert plan.values() == expected
        assert plan.batch_rows() == expected


SAVED = {
    "bom": ("a.csv", codecs.BOM_UTF8 + CLEAN.encode(), {}),
    "crlf": ("a.csv", b'name,city\r\nZo\xc3\xab,"Oslo, NO"\r\nAl,"two\nlines"\r\n', {}),
    "cr": ("a.csv", b'name,city\rZo\xc3\xab,"Oslo, NO"\rAl,"two\nlines"\r', {}),
    "no last newline": ("a.csv", CLEAN.rstrip().encode(), {}),
    "blank lines": ("a.csv", f"\n\n{CLEAN}\n  \n".replace("\nAl", "\n\r\nAl").encode(), {}),
    "blank spreadsheet rows": ("a.csv", f",\n{CLEAN},\n,".replace("\nAl", "\n,\nAl").encode(), {}),
    "empty last columns": ("a.csv", b'name,city,,\nZo\xc3\xab,"Oslo, NO",,\nAl,"two\nlines",,', {}),
    "upper case": ("A.CSV.GZ", gzip.compress(CLEAN.encode()), {}),
    "odd name": ("é [1]: a b.csv", CLEAN.encode(), {}),
    "tsv": ("a.tsv", 'name\tcity\nZoë\tOslo, NO\nAl\t"two\nlines"'.encode(), {}),
    "semicolons": (
        "a.csv",
        'name;city\nZoë;Oslo, NO\nAl;"two\nlines"'.encode(),
        {"delimiter": ";"},
    ),
    "semicolons, unstated": ("a.csv", 'name;city\nZoë;Oslo, NO\nAl;"two\nlines"'.encode(), {}),
    "tabs, unstated": ("a.csv", 'name\tcity\nZoë\tOslo, NO\nAl\t"two\nlines"'.encode(), {}),
    "bars, unstated": ("a.csv", '"name"|"city"\nZoë|Oslo, NO\nAl|"two\nlines"'.encode(), {}),
    "commas in a tsv": ("a.tsv", CLEAN.encode(), {}),
    "sep line": ("a.csv", 'sep=:\r\nname:city\nZoë:Oslo, NO\nAl:"two\nlines"'.encode(), {}),
    "sep line, stated too": ("a.csv", f'\ufeff"sep=,"\n{CLEAN}'.encode(), {"delimiter": ","}),
    "sep line, skipped": ("a.csv", f"sep=,\n{CLEAN}".encode(), {"skipRows": 1}),
    "spaces": ("a.csv", 'name, city\nZoë, "Oslo, NO"\n, \nAl,  "two\nlines"'.encode(), {}),
    "semicolons and spaces under a title": (
        "a.csv",
        'Sales, May\nname; city\nZoë; Oslo, NO\nAl; "two\nlines"'.encode(),
        {"skipRows": 1},
    ),
    "title": ("a.csv", f'A 5" report,"\n\n{CLEAN}'.encode(), {"skipRows": 1}),
    "cp1252": ("a.csv", CLEAN.encode("cp1252"), {"encoding": "cp1252"}),
    "utf-16": ("a.csv", CLEAN.encode("utf-16"), {"encoding": "UTF-16"}),
    "utf-16-be": ("a.csv", f"\ufeff{CLEAN}".encode("utf-16-be"), {"encoding": "utf-16-be"}),
    "no header": ("a.csv", CLEAN[10:].encode(), {"header": False, "columns": ["name", "city"]}),
    "joined archives": (
        "a.csv.gz",
        gzip.compress(CLEAN[:25].encode()) + gzip.compress((CLEAN[:10] + CLEAN[25:]).encode()),
        {},
    ),
    "joined archives, one with a quoted header": (
        "a.csv.gz",
        b"".join(
            gzip.compress(text.encode())
            for text in (CLEAN[:25], '"name","city"\n', f'\ufeff"name",city\r\n{CLEAN[25:]}')
        ),
        {},
    ),
    "joined archives, with boms and no header": (
        "a.csv.gz",
        b"".join(gzip.compress(t.encode("utf-8-sig")) for t in (CLEAN[10:25], CLEAN[25:], "")),
        {"header": False, "columns": ["name", "city"]},
    ),
    "joined, with boms": (
        "a.csv",
        f"\ufeff{CLEAN[:25]}\ufeff{CLEAN[:10]}{CLEAN[25:]}".encode(),
        {},
    ),
}


@pytest.mark.parametrize(("name", "data", "options"), SAVED.values(), ids=SAVED)
def test_files_as_people_save_them(tmp_path, name, data, options):
    assert_reads(tmp_path, name, data, ROWS, **options)


MEANINGS = {
    "header only": ("a,b\n", {}, []),
    "empty": ("", {}, []),
    "a quote inside a field": ('a,b\n5" nail,x\ny,3"\n', {}, [('5" nail', "x"), ("y", '3"')]),
    "text after a quote": ('a,b\n"Ace" Jones,x\n', {}, [("Ace Jones", "x")]),
    "semicolons in a field": ("a,b\n1,2;3\n", {}, [("1", "2;3")]),
    "decimal commas": ("a;b\n1,5;2\n3,5;4\n", {}, [("1,5", "2"), ("3,5", "4")]),
    "a comma in a name": ("a;b;c, kg\n1;2;3\n", {"columns": ["a", "b"]}, [("1", "2")]),
    "a quoted semicolon in a name": ('a,b,"c;d"\n1,2,"3;4"', {"columns": ["a", "b"]}, [("1", "2")]),
    "spaces after the delimiter": ("a, b\n1, x y \n2,3\n", {}, [("1", "x y "), ("2", "3")]),
    "spaces in quotes": ('a, b\n1, " x"\n', {}, [("1", " x")]),
    "spaces that the header lacks": ("a,b\n1, 2\n", {}, [("1", " 2")]),
    "quoted empty fields": ('a,b\n"",\n', {}, [("", "")]),
    "strings stay strings": ("a,b\n007,NULL\n", {}, [("007", "NULL")]),
    "rows inside a field": ('a,b\n1,"2,3\n4,5\n"\n6,7', {}, [("1", "2,3\n4,5\n"), ("6", "7")]),
    "chosen columns": ("b,c,c,a\n1,2,3,4\n", {"columns": ["a", "b"]}, [("4", "1")]),
    "the header as data": ("a,b\na,b\n", {"header": True}, [("a", "b")]),
    "other line separators": ("a,b\n1\u2028\x0c,\x002\n", {}, [("1\u2028\x0c", "\x002")]),
}


@pytest.mark.parametrize(("text", "options", "rows"), MEANINGS.values(), ids=MEANINGS)
def test_what_a_file_means(tmp_path, text, options, rows):
    assert_reads(tmp_path, "a.csv", text.encode(), [{"a": a, "b": b} for a, b in rows], **options)


def test_a_stated_delimiter_is_the_whole_separator(tmp_path):
    assert_reads(tmp_path, "a.csv", b"a, b\n1, 2\n", [{"a": "1", " b": " 2"}], delimiter=",")
    assert_reads(tmp_path, "a.csv", b"a;b\n1;2\n", [{"a;b": "1;2"}], delimiter=",")


def test_each_file_has_its_own_delimiter(tmp_path):
    texts = ["a;b\n1;2", "a;b\n1;2", "a,b\n1,2", "a, b\n1, 2", "a, b\n1, 2", "a|b\n1|2"]
    for number, text in enumerate(texts):
        (tmp_path / f"{number}.csv").write_text(text)
    assert Planned(tmp_path, "*.csv").values() == [{"a": "1", "b": "2"}] * len(texts)


def test_a_ragged_row_does_not_change_the_delimiter(tmp_path):
    for size in SPLIT_SIZES:
        plan = planned(tmp_path, "a.csv", b"a;b, kg\n1;2\n3,5\n4;5\n", splitSize=size)
        rows = [{"a": "1", "b, kg": "2"}, {"a": "4", "b, kg": "5"}]
        assert plan.skipping() == (rows, ["offset 12"])


def test_a_piece_of_a_stored_plan_holds_the_header_alone(tmp_path):
    plan = planned(tmp_path, "a.csv", b"a,b\n1,2\n3,4\n", splitSize=8)
    plan.splits[:] = [Split(0, [Piece(0, 8, 12, b"a,b")])]
    assert plan.values() == [{"a": "3", "b": "4"}]


def test_one_column(tmp_path):
    rows = [{"word": "word"}, {"word": ""}, {"word": " "}, {"word": "a;b"}]
    assert_reads(tmp_path, "a.csv", b'word\nword\n\n""\n \na;b\n', rows)


def test_one_column_of_a_tsv_may_hold_commas(tmp_path):
    assert_reads(tmp_path, "a.tsv", b"name\nNg, Al\nNg, Al\n", [{"name": "Ng, Al"}] * 2)


def test_columns_are_numbered_without_a_header(tmp_path):
    rows = [{"column1": "1", "column2": "2"}] * 2
    assert_reads(tmp_path, "a.csv", b"1,2\n1,2\n", rows, header=False)


def test_each_file_has_its_own_header(tmp_path):
    (tmp_path / "1.csv").write_text("a,b\n1,2\n")
    (tmp_path / "2.csv").write_text("b,a\n4,3\n")
    assert Planned(tmp_path, "*.csv").values() == [{"a": "1", "b": "2"}, {"a": "3", "b": "4"}]


@pytest.mark.parametrize(
    "rest",
    [
        b"",
        b"\r\n1,2\r3,4",
        b"\n,\n1,2\n\n",
        b'\n"1",2',
        b"\n1\n1,2",
        b"\nA,B\n1,2",
        b"\n\xe9,2",
        b"c\n1,2",
    ],
)
def test_a_small_file_reads_the_same_after_another_with_its_header(tmp_path, rest):
    (tmp_path / "1.csv").write_bytes(b"A,B\n")
    alone, after = planned(tmp_path, "2.csv", b"A,B" + rest), Planned(tmp_path, "*.csv")
    assert after.skipping() == alone.skipping()
    positions = [[[*b.positions] for b in plan.blocks(on_bad=print)] for plan in (alone, after)]
    assert positions[0] == positions[1]


def test_a_field_may_be_longer_than_a_block(tmp_path):
    field = 'say "hi"\n' * 60_000
    data = 'a,b\n1,"{}"\n2,3\n'.format(field.replace('"', '""')).encode()
    plan = planned(tmp_path, "a.csv", data, splitSize=1000)
    assert plan.values() == [{"a": "1", "b": field}, {"a": "2", "b": "3"}]


UNREADABLE = {
    "two even delimiters": ("a;b, kg;c\n1;2,5;3\n", {}, 'set delimiter: "," or delimiter: ";"'),
    "another sep line": ("sep=;\na;b\n", {"delimiter": ","}, 'offset 0: .*set delimiter: ";"'),
    "title": ("Report\n\na,b\n1,2\n", {}, "offset 8: .*set skipRows"),
    "padded title": ("Report,\na,b\n1,2\n", {}, "offset 0: .*set skipRows"),
    "title with a comma": ("Sales, May\na,b,c\n1,2,3\n", {}, "offset 11: .*set skipRows"),
    "title and decimal commas": (
        "Sales, May\nitem;price\nnail;1,5\n",
        {},
        "';' splits the rows evenly.*skipRows",
    ),
    "title wider than the rows": ("Sales, May, north, final\na,b\n1,2\n", {}, "set skipRows"),
    "title of two even lines": ("A,B\nC,D\na,b,c\n1,2,3\n4,5,6\n", {}, "offset 8: .*set skipRows"),
    "title, no header": ("Sales, May, north\n1,2\n3,4\n", {"header": False}, "set skipRows"),
    "title left over": ("A\nSales,\nitem,price\nnail,1\n", {"skipRows": 1}, "raise skipRows"),
    "title and semicolons": ("Report\na;b\n1;2\n", {}, "offset 7: ';' splits .*skipRows"),
    "title, semicolons and a ragged row": ("Report\n" + "a;b\n" * 6 + "c\n", {}, "';' splits"),
    "two titles and semicolons": ("Report\nMay\na;b\n1;2\n", {}, "';' splits .*skipRows"),
    "padded title and semicolons": ("Bericht;\nKunde;Stadt\n", {}, "padded .*set skipRows"),
    "title of several lines": ("Report\nMay\nBy Al\na,b\n1,2\n", {}, "offset 17: .*set skipRows"),
    "decimal commas": ("item;price, kr\nnail;1,5\n", {}, 'offset 0: .* or delimiter: ";"'),
    "decimal commas, no header": ("1,5;2\n3,5;4\n", {"header": False}, 'or delimiter: ";"'),
    "repeated name": ("a,b,a\n1,2,3\n", {}, "offset 0: .*repeats the column name 'a'"),
    "joined in another order": ("a,b\n1,2\n\ufeffb,a\n4,3\n", {}, "offset 8: .*another order"),
    "joined in another case": ("a,b\n1,2\n\ufeffA,B\n3,4\n", {}, "offset 8: .*order or case"),
    "missing column": ("a,b\n1,2\n", {"columns": ["c"]}, "columns names 'c'"),
    "open quote": ('a,b\n1,"2\n3,4\n', {}, "offset 4: a quote is not closed"),
    "runaway quote": ('a,b\n1,"2\n3,4\n5,"6"\n', {}, "offset 4: .*quote is probably missing"),
}


@pytest.mark.parametrize(("text", "options", "message"), UNREADABLE.values(), ids=UNREADABLE)
def test_skipping_does_not_hide_an_unreadable_file(tmp_path, text, options, message):
    for size in SPLIT_SIZES:
        with pytest.raises(JobError, match=message) as caught:
            planned(tmp_path, "a.csv", text.encode(), splitSize=size, **options).skipping()
        assert str(caught.value).startswith("a.csv, offset")


@pytest.mark.parametrize("title", ["Sales report,", "Sales,\n,", "Bericht", "Sales,May,North"])
def test_a_title_that_cannot_be_the_header_is_refused_until_it_is_skipped(tmp_path, title):
    data = f"{title}\nitem,stock\nnail,1\n".encode()
    for size in SPLIT_SIZES:
        with pytest.raises(JobError, match=r"set skipRows \(0 if none\)"):
            planned(tmp_path, "a.csv", data, splitSize=size).skipping()
    rows = title.count("\n") + 1
    assert_reads(tmp_path, "a.csv", data, [{"item": "nail", "stock": "1"}], skipRows=rows)


def test_one_padded_name_can_be_confirmed_as_the_header(tmp_path):
    assert_reads(tmp_path, "a.csv", b"name,,\nAl,,\n", [{"name": "Al"}], skipRows=0)


@pytest.mark.parametrize(
    "text",
    [
        "Table,Attribute\ncustomer,id\n",
        "Bericht,Mai\nKunde,Stadt\nAl,Oslo\n",
        "Sales,May\nitem,price\nnail,1\n",
        "Name,,City\nAl,Jones,Oslo\n",
        "Time,Heat\nseconds,degC\n1,20.5\n",
        ",Name\nfirst,Al\nsecond,Bo\n",
        "0,1\nAl,Oslo\nBo,Rome\n",
        "Search term\nname\nprice\nhat\n",
    ],
)
def test_the_first_row_is_the_header_whatever_its_words(tmp_path, text):
    assert_reads(tmp_path, "a.csv", text.encode(), [*csv.DictReader(text.splitlines())])


@pytest.mark.parametrize(
    "rows",
    [
        "1 2 3,4 5,6",
        "1 2,3 4,5,6",
        "1,2 3 4,5,6 7",
        "1 2,3 4,5 6",
        "x;y 2,x;y 3,z",
        "x " * 15 + "1,2 " * 9,
    ],
)
def test_ragged_rows_near_the_top_are_not_taken_for_a_wrong_header(tmp_path, rows):
    data = f"a,b {rows}".replace(" ", "\n").encode()
    good = sum(row.count(",") == 1 for row in rows.split())
    for size in SPLIT_SIZES:
        values, bad = planned(tmp_path, "a.csv", data, splitSize=size).skipping()
        assert (len(values), len(bad)) == (good, len(rows.split()) - good)


BAD_ROWS = {
    "short": (b"3\n5,6\n", "has 1 field, but the header, 'a,b', has 2"),
    "long": (b"3,4,\n5,6\n", "has 3 fields"),
    "second header": (b"a,b\n5,6\n", "repeats the header"),
    "undecodable": (b"3,\xe9\n5,6\n", "byte 0xe9 at offset 10 .* set encoding"),
}


@pytest.mark.parametrize(("rest", "message"), BAD_ROWS.values(), ids=BAD_ROWS)
def test_a_bad_row_fails_or_is_skipped(tmp_path, rest, message):
    for size in SPLIT_SIZES:
        plan = planned(tmp_path, "a.csv", b"a,b\n1,2\n" + rest, splitSize=size)
        for read in (plan.values, plan.batches):
            with pytest.raises(RecordError, match=f"a.csv, offset 8: .*{message}"):
                read()
        assert plan.skipping() == ([{"a": "1", "b": "2"}, {"a": "5", "b": "6"}], ["offset 8"])


def test_a_ragged_first_row_may_be_skipped(tmp_path):
    for size in SPLIT_SIZES:
        plan = planned(tmp_path, "a.csv", b"a,b\n1,2,3\n4,5\n", splitSize=size)
        assert plan.skipping() == ([{"a": "4", "b": "5"}], ["offset 4"])


def test_one_column_may_skip_ragged_rows_once_a_title_is_ruled_out(tmp_path):
    plan = planned(tmp_path, "a.csv", b"a\n1\n2,3\n", skipRows=0)
    assert plan.skipping() == ([{"a": "1"}], ["offset 4"])


def test_joined_archives_may_not_order_their_columns_differently(tmp_path):
    plan = planned(tmp_path, "a.csv.gz", gzip.compress(b"a,b\n1,2\n") + gzip.compress(b"b,a\n4,3"))
    for read in (plan.skipping, plan.batches):
        with pytest.raises(JobError, match=r"offset 8: .*another order or case, 'b,a'"):
            read()
