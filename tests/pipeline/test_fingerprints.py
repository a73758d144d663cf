"""A step's fingerprint follows what its functions can reach, from one process to the next."""

import os
import subprocess
import sys

import msgspec
import pytest

from mapreduce.protocol.plan import Fingerprint
from mapreduce.usercode.fingerprint import difference

SCRIPT = """
import dataclasses, enum, functools, re, typing
import helper
import mapreduce_operator as mr

STOP = {"a", "the", "of", "and"}
WORD = re.compile("[a-z]+")
UNUSED = 1
T = typing.TypeVar("T")

class Kind(enum.Enum):
    WORD = "word"

@dataclasses.dataclass(frozen=True)
class Token(typing.Generic[T]):
    text: T
    kind: Kind = Kind.WORD

    def size(self):
        return len(self.text)

@functools.cache
def clean(line, shortest=2):
    return [Token(w) for w in WORD.findall(line) if w not in STOP and len(w) >= shortest]

def above(least):
    return lambda pair: pair[1] > least and pair[0] not in {"x", "y", "z"}

def show(pair):
    return helper.shout(pair[0])

counts = mr.from_items(["to be"]).flat_map(clean).group_by("text").count()
dataset = counts.filter(above(0)).map(show)
"""
PLAN = """
import sys, msgspec
from mapreduce.planning import plan_job

def stop(spec, plan):
    print(msgspec.json.encode(fingerprinted(spec, plan).fingerprints).decode())
    raise KeyboardInterrupt

fingerprinted, plan_job.with_fingerprints = plan_job.with_fingerprints, stop
for source, helper in msgspec.json.decode(sys.stdin.read()):
    open("helper.py", "w").write(helper)
    sys.modules.pop("helper", None)
    exec(source, names := {"__name__": "__main__"})
    try:
        with names["mr"].here(sequential=True, progress=False):
            names["dataset"].write("out")
    except KeyboardInterrupt:
        pass
"""
HELPER = "def shout(text): return text.upper()"
EDITS = {
    ("import helper", "# A comment.\n\nimport helper"): None,
    ("UNUSED = 1", "UNUSED = 2"): None,
    ("upper()", "upper()  # Loudly."): None,
    (">= shortest", "> shortest"): ("map", "the function `clean`"),
    ("shortest=2", "shortest=3"): ("map", "the value of `shortest`"),
    ('"of"', '"on"'): ("map", "the value of `STOP`"),
    ("[a-z]+", "[a-y]+"): ("map", "the value of `WORD`"),
    ("len(self.text)", "len(self.text) + 1"): ("map", "the function `size`"),
    ('"word"', '"term"'): ("map", "the class `Kind`"),
    ("to be", "to do"): ("map", "the input code:///items-1.pairs"),
    ("above(0)", "above(1)"): ("reduce", "the value of `least`"),
    ("upper()", "lower()"): ("reduce", "the module `helper`"),
}


def fingerprints(folder, edits, seed):
    versions = [(SCRIPT.replace(*edit), HELPER.replace(*edit)) for edit in edits]
    planned = subprocess.run(
        [sys.executable, "-B", "-c", PLAN],
        input=msgspec.json.encode(versions),
        stdout=subprocess.PIPE,
        cwd=folder,
        env=os.environ | {"PYTHONHASHSEED": seed},
        check=True,
    )
    return [msgspec.json.decode(x, type=list[Fingerprint])[0] for x in planned.stdout.splitlines()]


@pytest.fixture(scope="module")
def planned(tmp_path_factory):
    (first,) = fingerprints(tmp_path_factory.mktemp("first"), [("", "")], "1")
    edited = fingerprints(tmp_path_factory.mktemp("second"), EDITS, "2")
    return first, dict(zip(EDITS, edited, strict=True))


@pytest.mark.xdist_group("pipeline-fingerprints")
@pytest.mark.parametrize("edit", EDITS, ids=lambda edit: edit[1])
def test_an_edit_changes_only_the_part_that_it_touches(planned, edit):
    first, now = planned[0], planned[1][edit]
    side, part = EDITS[edit] or (None, None)
    assert difference(first, now, output=True) == (part and f"{part} changed")
    assert (first.map == now.map, first.reduce == now.reduce) == (side != "map", side != "reduce")
