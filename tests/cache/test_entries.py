"""The cache's files: damage, sharing, age, other stores, and what an earlier release stored."""

import io
import shutil
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from mapreduce.cache import entries, folder, stages
from mapreduce.cache.folder import CacheFolder
from mapreduce.cache.sweeping import cache_files, key_in
from mapreduce.protocol.settings import Mounts
from mapreduce.shuffle.pair_journal import PairJournal
from mapreduce.storage import Storage
from tests.cache.daily import day, lines, result_of
from tests.support.clouds import azure, gcs  # noqa: F401
from tests.support.s3 import bucket, s3_server  # noqa: F401

EVERYTHING = {day(2), day(4), day(6), "reducer"}


@pytest.mark.parametrize(
    ("damaged", "calls"),
    [(["*.stage"], set()), (["*.part"], {"reducer"}), (["*.part", "*." + "?" * 32], EVERYTHING)],
)
def test_damage_costs_only_the_work_that_it_touches(daily, monkeypatch, damaged, calls):
    monkeypatch.setattr(folder, "CHUNK_BYTES", 10)
    expected = result_of(daily.run())
    for file in (file for pattern in damaged for file in daily.entries.glob(pattern)):
        file.write_bytes(file.read_bytes()[:-1] + b"\xff")
    assert result_of(daily.run()) == expected
    assert daily.calls == calls


def test_a_part_whose_content_is_lost_is_made_again_and_leaves_nothing(daily, monkeypatch):
    monkeypatch.setattr(folder, "CHUNK_BYTES", 10)
    expected = result_of(daily.run(partitions=2))
    next(daily.entries.glob(next(daily.entries.glob("*.part")).stem + "." + "?" * 32)).unlink()
    assert result_of(daily.run(partitions=2)) == expected
    assert (daily.use[0].reduces_run, daily.use[0].reduces_reused) == (1, 1)


def test_a_large_stage_is_restored_by_its_tasks(daily, monkeypatch):
    monkeypatch.setattr(stages, "MOST_RESTORED_BYTES", 10)
    daily.run()
    assert daily.check() == set()
    assert daily.use[0].reason == ""


def test_a_cache_that_cannot_be_written_is_a_warning_and_one_in_the_output_is_refused(daily):
    daily.jobs.write({"cache": "a file"})
    warning = "work was not kept in cache/_mapreduce-cache: Not a directory"
    assert daily.run().log.count(warning) == 1
    inside = daily.arguments(cache={"path": "out/cache"}, output={"path": "out"})
    daily.jobs.run(**inside).failed("cache.path (out/cache) may not be in output.path")


def test_two_jobs_fill_one_cache_at_once(daily):
    running = [daily.jobs.start(**daily.arguments(name=name), processes=1) for name in "ab"]
    first, second = (result_of(each.wait().succeeded()) for each in running)
    assert first == second == result_of(daily.run())
    assert daily.calls == set()


def test_only_entries_that_no_run_has_used_for_keep_for_are_removed(daily, monkeypatch):
    def run_days_ago(days, **spec):
        then = time.time_ns() - days * 86_400 * 10**9
        clock = SimpleNamespace(time=time.time, time_ns=lambda: then)
        with monkeypatch.context() as patch:
            patch.setattr(folder, "time", clock)
            daily.run(cache={"path": "cache", "keepFor": "99d"}, **spec)

    others = ["cache/notes", "cache/_mapreduce-cache/notes.map", f"cache/{'0' * 32}.map"]
    daily.jobs.write(dict.fromkeys(others, "mine"))
    run_days_ago(40)
    shutil.rmtree(daily.folder / "in/02")
    run_days_ago(35)
    run_days_ago(20)
    assert len(list(daily.entries.glob("?" * 32 + ".map"))) == 3
    next(daily.entries.glob("*.sweep")).unlink()
    daily.run(steps=[{}], inputs=[{"path": "cache/notes"}], name="other")
    assert len(list(daily.entries.glob("?" * 32 + ".map"))) == 2
    assert all((daily.folder / name).exists() for name in others)
    daily.add(8)
    assert daily.check() == {day(8), "reducer"}


@pytest.mark.parametrize("store", ["bucket", "gcs", "azure"])
@pytest.mark.soak
def test_input_output_and_cache_in_a_store(daily, request, store):
    place = request.getfixturevalue(store)

    def run(name, cache="cache"):
        paths = {"output": {"path": f"{place.path}/{name}.parquet"}}
        paths |= {
            "cache": {"path": f"{place.path}/{cache}"},
            "inputs": [{"path": f"{place.path}/in"}],
        }
        daily.log.write_text("")
        status = daily.jobs.run(**daily.arguments(**paths, partitions=2)).status
        assert status.phase == "Succeeded", status.message
        return (place / f"{name}.parquet").read() | {"_SUCCESS": b""}, daily.log.read_text()

    place.write({day(2): lines(2).encode()})
    assert run("a")[0] == run("b")[0]
    place.write({day(1): lines(1).encode()})
    parts, calls = run("c")
    assert day(1) in calls and day(2) not in calls
    assert run("d") == (parts, "")
    assert run("e", "empty")[0] == parts
    assert not place.leftovers()


def test_the_files_of_version_1_open():
    """The sample is never made again."""
    cache = CacheFolder(Storage(Mounts(str(Path(__file__).parent)), ""), "version-1", lambda: None)
    kinds = {suffix: kind for kind, suffix in entries.SUFFIXES.items()}
    found = {
        kind: cache.read(key_in(file), kind)
        for file in cache_files(cache)
        if (kind := kinds.get(file.path.partition(".")[2]))
    }
    assert found.keys() == entries.SUFFIXES.keys()
    assert all(found.values())
    part, content = found[entries.PartEntry]
    assert (part.receipt.parts[0].file.name[:5], b"".join(content)[:4]) == ("part-", b"oak\t")
    assert found[entries.MapEntry][0].success.counters == {"lines": 2}
    journal = PairJournal(io.BytesIO(b"".join(found[entries.PairsEntry][1])))
    assert list(journal.read()) == [(["oak", "elm", 1.0, "oak", 1.0], [1, 1, 0.5, 1, 0.5])]
    assert found[entries.StageEntry][0].result.totals.counts.input_records == 2
