"""Each example, run as it stands from a copy of its folder, against an answer found another way."""

import json
import re
import socket
import subprocess
import sys
from collections import Counter
from pathlib import Path

import duckdb
import numpy as np
import pytest
import yaml

import mapreduce_operator
from tests.support.examples import EXAMPLES, NAMES, copy, run_copy
from tests.support.jobs import MAPREDUCE


@pytest.fixture
def example(request, tmp_path, monkeypatch):
    """Runs the example that the test is named after, and moves into its `data` folder."""
    name = request.node.name.removeprefix("test_").replace("_", "-")
    result = run_copy(name, tmp_path)
    monkeypatch.chdir(tmp_path / name / "data")
    return result


def text_of(pattern):
    return "".join(path.read_text() for path in sorted(Path().glob(pattern)))


def sql(query):
    with duckdb.connect(config={"threads": 1}) as database:
        rows = database.sql(query).fetchall()
    assert rows
    return rows


def test_every_example_is_tested_listed_and_fit_for_a_cluster():
    assert len(NAMES) == 13
    for name in NAMES:
        assert f"test_{name.replace('-', '_')}" in globals()
        assert f"({name}/job.yaml)" in (EXAMPLES / "README.md").read_text()
        spec = yaml.safe_load((EXAMPLES / name / "job.yaml").read_text())["spec"]
        paths = [each["path"] for each in spec["inputs"]] + list(spec.get("files", {}).values())
        assert all(path.startswith("pvc://data/") for path in paths)
        assert spec["output"]["path"] == f"pvc://data/output/{name}"
        assert spec["output"]["ifExists"] == "replace"


def test_the_command_runs_an_example_with_real_workers(tmp_path):
    folder = copy("pagerank", tmp_path)
    command = [*MAPREDUCE, "run", "pagerank/job.yaml", "--param", "damping=0"]
    subprocess.run(command, cwd=tmp_path, check=True)
    ranks = sql(f"select rank from '{folder}/data/output/pagerank/*.csv'")
    assert ranks == [(1.0,)] * 7


def test_wordcount(example):
    words = "".join(each if each.isalpha() else " " for each in text_of("books/*")).split()
    assert example.lines == [f"{word}\t{n}" for word, n in sorted(Counter(words).items())]


def test_grep(example):
    lines = text_of("service-logs/*").splitlines()
    expected = [line for line in lines if "ERROR" in line or "timed out" in line]
    assert example.lines == expected
    assert example.status.counters == {"matches": len(expected)}


def test_sort(example):
    assert example.lines == sorted(text_of("records/*").splitlines())
    assert [bool(part) for part in example.parts.values()] == [True] * 4


def test_url_frequency(example):
    requests = [line.split('"')[1].split() for line in text_of("access-logs/*").splitlines()]
    counts = Counter(request[1].split("?")[0] for request in requests if len(request) == 3)
    ranked = sorted(counts, key=lambda url: (-counts[url], url))
    assert example.lines == [f"{counts[url]}\t{url}" for url in ranked]
    assert example.status.counters == {"lines without a request": 1}


def test_reverse_links(example):
    pages = sorted(Path("pages").iterdir())
    links = {page.name: re.findall(r'href="([^"#]+)', page.read_text()) for page in pages}
    assert list(map(json.loads, example.lines)) == [
        {"key": target, "value": [name for name in links if target in links[name]]}
        for target in sorted({target for targets in links.values() for target in targets})
    ]


def test_term_vectors(example):
    expected = sql("""
        select split_part(url, '/', 3) host, term, count(*) n
        from 'crawl/*.jsonl', unnest(regexp_split_to_array(lower(text), '[^a-z]')) terms(term)
        where length(term) >= 4 group by all having n >= 2 order by all""")
    rows = map(json.loads, example.lines)
    assert sorted((row["host"], *term) for row in rows for term in row["terms"].items()) == expected


def test_inverted_index(example):
    expected = {}
    for note in sorted(Path("notes").iterdir()):
        text = note.read_text().lower()
        for word in re.finditer("[a-z]+", text):
            line_start = text.rfind("\n", 0, word.start()) + 1
            offsets = expected.setdefault(word[0], {}).setdefault(note.name, [])
            offsets += {line_start} - set(offsets)
    assert {row["word"]: row["postings"] for row in map(json.loads, example.lines)} == expected


def test_join(example):
    assert sql("from 'output/join/*.csv' order by all") == sql("""
        select o.*, name, country
        from 'shop/orders.csv' o join 'shop/customers.csv' on customer = id order by all""")
    assert example.status.counters == {"orders without a customer": 1}


def test_sessions(example):
    expected = sql("""
        with events as (select "user", time::timestamp t from 'events/*.jsonl'),
        gaps as (select *, t - lag(t) over w > interval 30 minutes gap
                 from events window w as (partition by "user" order by t)),
        numbered as (select *, count(*) filter (gap) over (partition by "user" order by t) n
                     from gaps)
        select "user", min(t), max(t), count(*), min(t)::date
        from numbered group by "user", n order by all""")
    assert sql("from 'output/sessions/day=*/*.csv' order by all") == expected
    assert len({day for *_, day in expected}) > 1


def test_pagerank(example):
    links = sql("from read_csv('graph/links.csv', header = true)")
    pages = sorted({page for link in links for page in link})
    moves = np.array([[(source, target) in links for source in pages] for target in pages], float)
    moves[:, moves.sum(0) == 0] = 1
    moves /= moves.sum(0)
    exact = np.linalg.solve(np.eye(len(pages)) - 0.85 * moves, np.full(len(pages), 0.15))
    ranks = dict(sql("from 'output/pagerank/*.csv'"))
    assert ranks == pytest.approx(dict(zip(pages, exact, strict=True)), abs=0.005)
    assert 2 < example.status.steps[1].round < 49


@pytest.mark.soak
def test_embed(example):
    """It downloads the model. The reviews come in pairs that say one thing in different words."""
    rows = sql("select embedding from 'output/embed/*.parquet' order by id")
    vectors = np.array([vector for (vector,) in rows])
    assert vectors.shape == (8, 384)
    assert np.linalg.norm(vectors, axis=1) == pytest.approx(1, abs=1e-4)
    nearest = (vectors @ vectors.T - np.eye(8)).argmax(axis=1)
    assert nearest.tolist() == [1, 0, 3, 2, 5, 4, 7, 6]


def test_crawl(example):
    assert sql("select url, epoch(fetched) % 60, title, text from 'output/crawl/*.parquet'") == [
        ("https://example.org/", 1, "Home", "Tea & cake"),
        ("https://example.org/menu", 4, "Café", "Crème brûlée"),
        ("https://example.org/hours", 5, "Hours", "Nine to five"),
    ]


def test_classify(tmp_path):
    folder = copy("classify", tmp_path)
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    command = [sys.executable, "-u", folder / "service.py", str(port)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as service:
        try:
            assert "Running on" in service.stdout.readline()
            params = {"service": f"http://127.0.0.1:{port}"}
            status = mapreduce_operator.run(folder / "job.yaml", params=params, workers=2)
        finally:
            service.kill()
    rows = sql(f"select id, topic[1] from '{folder}/data/output/classify/*.jsonl'")
    assert rows == list(enumerate("badobdbaob", 1))
    assert status.counters == {"account": 2, "billing": 4, "delivery": 2, "other": 2}
    assert status.failures == []


def test_near_duplicates(tmp_path, monkeypatch):
    folder = copy("near-duplicates", tmp_path)
    assert len((folder / "clean.py").read_text().splitlines()) <= 10
    subprocess.run([sys.executable, folder / "clean.py"], cwd=tmp_path, check=True)
    monkeypatch.chdir(folder / "data")
    assert sql("from 'output/near-duplicates/*.jsonl' order by url") == sql("""
        from 'corpus/*.jsonl' where url similar to '.*org/(bread|puncture|rolls)' order by url""")
