"""Real workers share the rewriting of parts, and no process's death changes a byte."""

import os
import signal

import psutil
import pytest

from mapreduce.errors import JobError
from mapreduce.formats.write.csv_output import CsvFormat
from mapreduce.output.rewriting import Rewriter
from mapreduce.output.winners import Winners
from mapreduce.protocol.slices import BorrowReply, OfferReply
from mapreduce.protocol.work import Seal
from tests.slices.costly import calls, costly, processes
from tests.support.waiting import wait_until

PARTS = 8
CODE = """
import sys
from mapreduce.output.rewriting import Rewriter

rewrite = Rewriter._rewrite

def wait_for(condition):
    while not condition():
        time.sleep(0.01)

def watched_rewrite(*arguments):
    file = rewrite(*arguments)
    is_helper = sys._getframe(1).f_code.co_name == "_answer"
    pay(f"{'helper' if is_helper else 'seal'} {file.name}", 0)
    if not is_helper or first_time("held"):
        wait_for(lambda: exists("go on"))
    return file

if exists("watched"):
    Rewriter._rewrite = watched_rewrite

def mapper(_, line):
    # Each worker must have loaded this code before the commit.
    if exists("watched"):
        first_time(f"mapped {os.getpid()}")
        wait_for(lambda: sum(name.startswith("mapped") for name in os.listdir(FOLDER)) > 1)
    yield None, {"n": int(line)} | ({"note": "last"} if line == "7" else {})
"""


def spec(path):
    return {
        "inputs": [{"path": "in", "splitSize": 2}],
        "output": {"path": path, "format": "parquet"},
    }


def soak(*values):
    return pytest.param(*values, marks=pytest.mark.soak)


@pytest.mark.parametrize(
    ("folder", "victim"),
    [
        ("disk", "nobody"),
        ("disk", "helper"),
        soak("bucket", "helper"),
        soak("disk", "helper's worker"),
        soak("bucket", "seal's worker"),
        soak("disk", "master"),
    ],
    indirect=["folder"],
)
def test_two_workers_rewrite_to_the_bytes_of_one(jobs, folder, victim):
    jobs.write({"in/a": "".join(f"{n}\n" for n in range(PARTS))})
    expected = jobs.run(costly(jobs, CODE), **spec("alone")).succeeded().parts
    assert len(expected) == PARTS
    jobs.write({"watched": ""})
    running = jobs.start(costly(jobs, CODE), **spec(folder.path))
    wait_until(lambda: calls(jobs, "seal") and calls(jobs, "helper"), "a part from each")
    (seal,), (helper,) = (
        [psutil.Process(int(pid)) for pid in processes(jobs, role)] for role in ("seal", "helper")
    )
    workers = {"seal's worker": seal.parent().ppid(), "helper's worker": helper.parent().ppid()}
    assert len(set(workers.values())) == 2
    if pid := (workers | {"helper": helper.pid, "master": running.process.pid}).get(victim):
        os.kill(pid, signal.SIGKILL)
    if victim == "master":
        assert not psutil.wait_procs([seal, helper], timeout=60)[1]
        running = jobs.start(costly(jobs, CODE), **spec(folder.path))
    jobs.write({"go on": ""})

    status, files = running.wait().status, folder.read()
    assert status.phase == "Succeeded", status.message
    assert files.pop("_SUCCESS") and files == expected and not folder.leftovers()
    if victim in ("nobody", "helper"):
        assert not status.failures
        assert calls(jobs).total() == PARTS - 1 + (victim == "helper")


def test_a_helper_that_finishes_after_the_clean_up_leaves_nothing(job, folder, monkeypatch):
    rows = ([(None, {name: 1})] for name in "abc")
    late = job(format="csv").stage_parts(*rows)
    context, schema = late.context(), b'["a","b","c"]'
    parts = [r.parts[0] for r in Winners(0, Seal(["w0"] * 3, 0, True), context).receipts()]
    rewriter = Rewriter(context, 0, schema)

    class Agent:
        """Has a helper take the first slice."""

        def offer(self, offer):
            self.slice = offer.slices[0]
            rewriter.help(self)
            return OfferReply()

        def borrow(self, _):
            return BorrowReply(schema, self.slice)

    read_back = CsvFormat.read_back

    def read_and_abandon(form, file):
        yield from read_back(form, file)
        late.abandon()

    monkeypatch.setattr(CsvFormat, "read_back", read_and_abandon)
    context.slices = Agent()
    with pytest.raises((JobError, OSError)):
        rewriter.rewritten(parts, None)
    assert not folder.read() and not folder.leftovers()
