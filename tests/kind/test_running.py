"""Jobs to which nothing happens."""

import shutil
from collections import Counter

import yaml

from mapreduce_operator.kube.locality.nodes import required_terms
from tests.support.jobs import Running
from tests.support.kind.commands import REPOSITORY
from tests.support.kind.cues import MAPS, TEXTS, CuedJob, on_two_disks_each
from tests.support.kind.space import condition, eventually, resource


def test_word_count_gives_the_bytes_that_it_gives_on_one_machine(space, tmp_path):
    words = [chr(97 + n % 26) * (1 + n % 7) for n in range(0, 60_000, 3)]
    books = {f"books/{n}.txt": " ".join(words[n::4]).replace("a ", "a.\n") for n in range(4)}
    space.write(books)
    manifest = yaml.safe_load((REPOSITORY / "examples/wordcount/job.yaml").read_text())
    manifest["spec"]["partitions"] = 3
    manifest["spec"]["inputs"][0]["splitSize"] = "8Ki"
    shutil.copytree(space.folder, tmp_path / "data")
    (tmp_path / "job.yaml").write_text(yaml.safe_dump(manifest))

    [job] = space.submit(manifest)
    here = Running(tmp_path / "job.yaml", [], tmp_path / "data/output/wordcount")
    space.kubectl("wait", "--for=condition=Complete", "mrj/wordcount", "--timeout=2m")

    result = job.wait().succeeded()
    assert sorted(result.lines) == sorted(f"{word}\t{n}" for word, n in Counter(words).items())
    assert result.parts == here.wait().succeeded().parts
    heading, row = map(str.split, space.kubectl("get", "mrj").splitlines())
    assert heading == ["NAME", "PHASE", "MAPS", "REDUCES", "WORKERS", "AGE"]
    assert row[:5] == ["wordcount", "Succeeded", result.status.maps, "3/3", "0"]
    eventually(lambda: not job.pods(), "the pods to go")
    assert "Where the last step writes" in space.kubectl("explain", "mrj.spec.output")


def test_workers_go_to_the_disks_that_hold_their_input(new_space, cluster, clean):
    space = new_space(restricted=False)
    job = CuedJob(space, clean, source=on_two_disks_each(space)).start()
    job.await_runs("map", 3)
    terms = [term for pod in job.pods() for term in required_terms(pod["spec"])]
    pinned = sorted(name for term in terms for name in term["matchFields"][0]["values"])
    assert pinned == [node.name for node in cluster.workers]
    read = job.finish().statistics
    assert read.input_bytes == sum(map(len, TEXTS.values()))
    assert read.local_bytes >= 0.95 * read.input_bytes
    assert len(job.runs("map")) == MAPS


def test_code_from_a_config_map_writes_to_a_claim_on_one_node(space, cluster):
    node = cluster.workers[1]
    disk = space.add_claim("disk", node)
    space.write({"in/a.txt": "one\ntwo\n"})
    sources = {
        "job.py": "from shouting import shout\ndef mapper(_, line): yield None, shout(line)",
        "shouting.py": "import os\ndef shout(text): return text.upper() + os.environ['MARK']",
    }
    space.apply(resource("ConfigMap", "code", data=sources))
    workers = {"count": 1, "env": [{"name": "MARK", "value": "!"}]}
    job = space.start(
        {"configMap": {"name": "code"}}, output={"path": "pvc://disk/out"}, workers=workers
    )
    job.output = disk / "out"
    assert job.wait().succeeded().lines == ["ONE!", "TWO!"]


def test_a_second_job_cannot_take_the_output_of_a_running_one(space, clean):
    one = {"workers": {"count": 1}, "output": {"path": "pvc://data/shared", "ifExists": "replace"}}
    first = CuedJob(space, clean, "first", **one).start()
    first.await_runs("map", 1)
    second = CuedJob(space, clean, "second", **one).allow().start()
    status = second.wait().failed("first").status
    assert condition(status, "Failed").reason == "OutputOwned"
    second.delete()
    first.finish()
