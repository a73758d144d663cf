"""A pipeline's script, run in the workers' image, so that it has their Python."""

import os

from tests.support.kind.commands import run
from tests.support.kind.image import IMAGE

SCRIPT = """
import dataclasses, sys
import mapreduce_operator as mr
from words.rules import split

@dataclasses.dataclass
class Word:
    text: str
    count: int

namespace, place = sys.argv[1:]
counts = mr.read("pvc://data/in").flat_map(split).group_by().count()
words = counts.join(mr.from_items(["the"]), 0, "anti", right_on=str).map(lambda pair: Word(*pair))
ranked = words.sort_by("count", descending=True)
with mr.cluster(namespace) if place == "kind" else mr.here(volumes={"data": "."}):
    ranked.write(f"pvc://data/{place}", format="parquet")
    print(ranked.take(2))
"""


def test_a_script_gives_the_same_bytes_here_and_on_kind(cluster, space):
    space.write(
        {
            "script.py": SCRIPT,
            "words/__init__.py": "",
            "words/rules.py": "def split(line): return line.split()",
            "in/a": "the tide and the moon\nthe tide\n",
            "in/b": "moon tide\n",
        }
    )
    container = [
        *("docker", "run", "--rm", "--network=host", f"--user={os.getuid()}", "--workdir=/data"),
        *(f"--volume={space.folder}:/data", f"--volume={cluster.kubeconfig}:/kubeconfig:ro"),
        *("--env=KUBECONFIG=/kubeconfig", IMAGE),
    ]
    written = []
    for place in ("here", "kind"):
        printed = run(*container, "python", "-B", "script.py", space.name, place)
        assert printed.strip() == "[Word(text='tide', count=3), Word(text='moon', count=2)]"
        written.append({p.name: p.read_bytes() for p in (space.folder / place).glob("part-*")})
    assert written[0] and written[0] == written[1]
    assert len(space.statuses()) == 1, "the job of take() is deleted"
    assert not list((space.folder / "_mapreduce-results").iterdir())
