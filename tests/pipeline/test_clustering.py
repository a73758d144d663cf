"""`connected_components` against a union-find, and `near_distinct` against planted copies."""

import json
import random
import statistics
import tracemalloc
from itertools import pairwise
from pathlib import Path

import pytest

import mapreduce_operator as mr
from mapreduce.pipeline import components, minhash
from mapreduce.pipeline.words import word_hashes, words


def union_find(edges):
    parents = {node: node for edge in edges for node in edge}

    def root(node):
        while parents[node] != node:
            node = parents[node]
        return node

    for edge in edges:
        smaller, larger = sorted(map(root, edge))
        parents[larger] = smaller
    return sorted((node, root(node)) for node in parents)


@pytest.mark.parametrize("block", [2, 10_000])
def test_components_are_those_of_a_union_find(block, monkeypatch):
    """Sixty small graphs side by side, with loops and repeated edges."""
    monkeypatch.setattr(components, "_BLOCK", block)
    pick, edges = random.Random(block).randrange, []
    for graph in range(60):
        size = pick(1, 30)
        edges += [((graph, pick(size)), (graph, pick(size))) for _ in range(pick(2 * size))]
    assert sorted(mr.from_items(edges).connected_components().collect()) == union_find(edges)


def test_long_chains_take_few_rounds():
    shuffled = random.Random(0).sample(range(1000, 1512), 512)
    edges = [(chain[n], chain[n + 1]) for chain in (range(512), shuffled) for n in range(511)]
    status = mr.from_items(edges).connected_components().write("out")
    lines = [line for part in Path("out").glob("part-*") for line in part.read_text().splitlines()]
    assert sorted(tuple(map(int, line.split())) for line in lines) == union_find(edges)
    assert 1 < max(step.round or 0 for step in status.steps) <= 11


def test_edges_may_be_rows_but_not_lines():
    Path("links.csv").write_text("from,to\nc,b\nb,a\nd,d\n")
    found = mr.read("links.csv").connected_components("from", "to").collect()
    assert dict(found) == {"a": "a", "b": "a", "c": "a", "d": "d"}
    with pytest.raises(mr.JobFailed, match="not a line"):
        mr.from_items(["1 2"]).connected_components().collect()


def text(seed, changed=0):
    """300 words. Each changed one takes about 0.03 from the similarity."""
    chance = random.Random(seed)
    chosen = [f"w{chance.randrange(5000)}" for _ in range(300)]
    for at in range(changed):
        chosen[5 + 7 * at] = f"changed{changed}"
    return " ".join(chosen)


def test_the_first_of_each_cluster_is_kept_across_files_and_tasks():
    docs = [
        {"cluster": seed, "text": text(seed, changed)}
        for seed in range(60)
        for changed in (0, 0, 1, 2)[: 1 + seed % 4]
    ]
    docs += [{"cluster": 100 + seed, "text": text(seed, changed=20)} for seed in range(60)]
    random.Random(0).shuffle(docs)
    docs = [doc | {"id": number} for number, doc in enumerate(docs)]
    for name, some in (("a", docs[:100]), ("b", docs[100:])):
        Path(f"{name}.jsonl").write_text("".join(json.dumps(doc) + "\n" for doc in some))
    kept = mr.read("*.jsonl", split_size="16Ki").near_distinct("text").collect()
    firsts = {doc["cluster"]: doc for doc in reversed(docs)}
    assert {doc["id"]: doc for doc in kept} == {doc["id"]: doc for doc in firsts.values()}
    assert len(kept) == 120


def test_positions_rise_across_tasks_inputs_and_shuffles():
    Path("a.txt").write_text("".join(f"{n}\n" for n in range(200)))
    odd = mr.read("a.txt", split_size=100).map(int).filter(lambda n: n % 2)
    with mr.here(sequential=True, progress=False, partitions=3):
        records = odd.union(odd.sort_by(descending=True)).with_position().collect()
    assert [n for _, n in records] == [*range(1, 200, 2), *range(199, 0, -2)]
    assert all(one[0] < other[0] for one, other in pairwise(records))


def test_positions_rise_when_take_reads_on():
    some = mr.from_items(range(100)).with_position().filter(lambda pair: pair[1] % 10 == 0).take(4)
    assert some == [(n, n) for n in (0, 10, 20, 30)]


def test_with_a_cache_only_an_added_file_is_hashed_and_its_earlier_copy_is_kept(jobs):
    log = jobs.folder / "tokenized"

    def tokenize(text):
        with open(log, "a") as file:
            print(text.split()[-1], file=file)
        return text.split()

    def kept():
        log.write_text("")
        with mr.here(cache=jobs.folder / "cache", sequential=True, progress=False):
            return mr.read(jobs.folder / "in").near_distinct(tokenize=tokenize).collect()

    text = " ".join(f"word{number}" for number in range(100))
    jobs.write({"in/2/texts.txt": f"{text} second\n", "in/3/texts.txt": f"{text} third\n"})
    assert kept() == [f"{text} second"]
    jobs.write({"in/1/texts.txt": f"another\n{text} first\n"})
    assert sorted(kept()) == ["another", f"{text} first"]
    assert log.read_text().split() == ["another", "first"]


def test_the_threshold_decides():
    pairs = mr.from_items(text(seed, changed) for seed in range(20) for changed in (0, 15))
    assert pairs.near_distinct(threshold=0.4).count() == 20
    assert pairs.near_distinct(threshold=0.9).count() == 40


def test_short_texts_are_copies_only_if_their_words_are_the_same():
    texts = ["", "?", "!", "\ud800", "Tea", "tea time", "time tea", "", "?", "TEA!", "Tea, time"]
    assert sorted(mr.from_items(texts).near_distinct().collect()) == sorted(texts[:7])


def test_texts_that_repeat_themselves_are_copies_only_if_their_runs_are_alike():
    texts = ["buy cheap pills " * 300, "the disk is full " * 300, "0 " * 2000, "1 " * 2000]
    texts += [f"{text(seed)[:100]} " * 50 for seed in range(20)]
    kept = mr.from_items([*texts, "buy cheap pills " * 3]).near_distinct().collect()
    assert sorted(kept) == sorted(texts)


def test_unrelated_texts_share_no_hash_though_some_bins_stay_empty():
    hashes = [minhash.minhashes(word_hashes(text(seed)), 5).tolist() for seed in range(300)]
    assert {len(set(column)) for column in zip(*hashes, strict=True)} == {300}


def test_words_keep_their_marks():
    assert words("Crème—BRÛLÉE, 2x; किताब।") == ["crème", "brûlée", "2x", "किताब"]


def test_words_have_equal_hashes_only_if_they_are_equal_wherever_they_stand():
    every = ", ".join(map(chr, range(0x3000)))
    long = f"{every} {text(0) * 30} {every} on no {'a' * 9000} {'a' * 9000}"
    pairs = set(zip(words(long), word_hashes(long).tolist(), strict=True))
    assert len(pairs) == len(dict(pairs)) == len({each for _, each in pairs})
    assert [len(word_hashes(each)) for each in ("", " ?", "a" * 40_000)] == [0, 0, 3]


def test_words_that_differ_alike_have_unrelated_hashes():
    steps = word_hashes("a2 b2 c2 d2") - word_hashes("a1 b1 c1 d1")
    assert len(set(steps.tolist())) == 4


def links():
    nodes = mr.from_items([]).near_distinct()._vertex.upstream()
    operations = (each for node in nodes for each in getattr(node, "reducer", ()))
    return next(each.argument for each in operations if each.name == "map_groups(links)")


def test_buckets_that_share_a_call_stay_apart():
    members = [n.to_bytes(24) + bytes(56) + (n % 2).to_bytes(9) for n in range(4)]
    edges = links()(b"", iter(members))
    assert [tuple(map(int.from_bytes, edge)) for edge in edges] == [(2, 0), (3, 1)]


def test_more_pairs_meet_than_in_bands_of_whole_hashes():
    hasher, met, pairs = minhash.MinHash(0.8, 1, 14, None), 0, 2000
    for seed in range(pairs):
        tokens = [f"{seed}x{n}" for n in range(100)]
        one, other = (hasher.digits(" ".join(some)) for some in (tokens[:90], tokens[10:]))
        met += any(one[band] == other[band] for band in hasher.bands.values())
    assert 1 - met / pairs < 0.75 * (1 - 0.8**8) ** 14


@pytest.mark.parametrize(("threshold", "bits"), [(0.8, 32), (0.3, 64)])
def test_a_bucket_has_enough_bits_for_any_number_of_bands(threshold, bits):
    for bands in range(1, 113):
        hasher = minhash.MinHash(threshold, 5, bands, None)
        digits = hasher.digits("tea")
        assert min(4 * len(digits[band]) for band in hasher.bands.values()) >= bits


def test_a_text_of_one_run_has_digits_of_all_kinds():
    """Were they a product's low bits, one such text in thousands would have only zeros."""
    hasher = minhash.MinHash(0.8, 5, 14, None)
    assert min(len(set(hasher.digits(str(n)))) for n in range(20_000)) > 11


def test_a_tokenizer_may_give_characters():
    long = "".join(chr(0x4E00 + n) for n in range(300)) + "\ud83d"  # Half an emoji.
    assert mr.from_items([long, long + "了"]).near_distinct(tokenize=list).collect() == [long]


def test_no_records_give_none():
    assert mr.from_items([]).near_distinct().collect() == []


def test_bad_settings_and_texts_are_named():
    docs = mr.from_items([{"text": None}])
    for name, value in (("threshold", 80), ("threshold", 0), ("ngram", 0), ("bands", 113)):
        with pytest.raises(ValueError, match=name):
            docs.near_distinct("text", **{name: value})
    with pytest.raises(mr.JobFailed, match=r"(?s)compares strings.*test_clustering\.py"):
        docs.near_distinct("text").collect()


@pytest.mark.parametrize("size", [9, 90, 1800])
def test_minhashes_estimate_the_similarity_of_short_and_long_texts(size):
    shares = []
    for seed in range(200):
        tokens = word_hashes(" ".join(f"{seed}x{n}" for n in range(size + size // 9)))
        one, other = minhash.minhashes(tokens[:size], 1), minhash.minhashes(tokens[-size:], 1)
        shares.append((one == other).mean())
    assert statistics.mean(shares) == pytest.approx(0.8, abs=0.01)
    assert statistics.stdev(shares) < 1.15 * (0.8 * 0.2 / 112) ** 0.5


def test_a_large_group_is_not_held_and_gives_one_edge_for_each_member(monkeypatch):
    monkeypatch.setattr(components, "_BLOCK", 100)
    nodes = range(1, 10_000)
    groups = [
        links()(b"", (n.to_bytes(24) + bytes(65) for n in range(10_000))),
        components.small_star(10_000, ((10_000, n) for n in nodes)),
        components.large_star(0, ((0, n) for n in nodes[1:])),
    ]
    tracemalloc.start()
    try:
        assert [sum(1 for _ in edges) for edges in groups] == [9999] * 3
        assert tracemalloc.get_traced_memory()[1] < 100_000
    finally:
        tracemalloc.stop()
