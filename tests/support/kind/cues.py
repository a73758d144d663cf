"""A word count whose tasks record each run and wait for their turn, so that faults land on cue."""

import textwrap
from collections import Counter
from typing import NamedTuple

from mapreduce_operator.kube.podspec.template import overlay
from tests.support.kind.cluster import DISK
from tests.support.kind.space import PATIENCE, Job
from tests.support.waiting import wait_until

MAPS, REDUCES = 12, 4
TEXTS = {
    f"{n:02}.txt": "".join(f"w{n * m % 37} w{m}\n" for m in range(50)).ljust(500)
    for n in range(MAPS)
}
CODE = """
import os, pathlib, socket, time, uuid
from mapreduce import task

def enter(kind):
    if "cues" not in task.params:
        return
    cues = pathlib.Path(task.params["cues"])
    line = f"{task.id} {socket.gethostname()} {os.environ['MAPREDUCE_NODE']} {uuid.uuid4()}"
    with open(cues / kind, "a") as runs:
        runs.write(line + "\\n")
    turn = (cues / kind).read_text().split("\\n").index(line)
    while turn >= (cues / f"{kind}-allowed").stat().st_size:
        time.sleep(0.1)
    on_entry(kind, turn)

def on_entry(kind, turn):
    pass

class mapper:
    def __init__(self):
        enter("map")

    def __call__(self, offset, line):
        task.count("lines")
        for word in line.split():
            yield word, 1

class reducer:
    def __init__(self):
        enter("reduce")

    def __call__(self, word, counts):
        total = sum(counts)
        task.count("words", total)
        yield word, total
"""
SPEC = {"partitions": REDUCES, "faults": {"backupTasks": False}}
_ALL = 1000
# A worker that is leaving waits for a held task, for a share of its grace period.
_SHORT_NOTICE = {"template": {"spec": {"terminationGracePeriodSeconds": 12}}}


class Run(NamedTuple):
    task: str
    pod: str
    node: str


def clean_run(jobs):
    jobs.write({f"in/{name}": text for name, text in TEXTS.items()})
    return jobs.run(CODE, inputs=[{"path": "in", "splitSize": 500}], **SPEC).succeeded()


class CuedJob(Job):
    """No task gets past its first line until it is allowed to."""

    def __init__(self, space, clean, name="test", *, code="", source=None, **spec):
        self._clean, self._cues = clean, space.folder / f"cues-{name}"
        if not (space.folder / "in").exists():
            space.write({f"in/{file}": text for file, text in TEXTS.items()})
        for kind in ("map", "reduce"):
            space.write({f"cues-{name}/{kind}": "", f"cues-{name}/{kind}-allowed": ""})
            (self._cues / kind).chmod(0o666)
        # Tasks that wait for a cue look like a backlog. A `source` is on three nodes.
        spec["workers"] = overlay(_SHORT_NOTICE, spec.get("workers", {"max": 3 if source else 2}))
        manifest = space.manifest(
            CODE + textwrap.dedent(code),
            name=name,
            params={"cues": f"/mapreduce/claims/data/cues-{name}"},
            inputs=[{"path": "pvc://data/in", "splitSize": 500} | (source or {})],
            **SPEC | spec,
        )
        super().__init__(space, manifest)

    def start(self):
        self.space.apply(self.manifest)
        return self

    def allow(self, maps=_ALL, reduces=_ALL):
        """Let this many runs of each kind go ahead, counted from the job's start."""
        for kind, count in (("map", maps), ("reduce", reduces)):
            with (self._cues / f"{kind}-allowed").open("ab") as file:
                file.truncate(count)
        return self

    def runs(self, kind):
        lines = (self._cues / kind).read_text().split("\n")[:-1]
        return [Run(*line.split()[:3]) for line in lines]

    def await_runs(self, kind, count):
        def enough():
            return len(self.runs(kind)) >= count

        wait_until(enough, f"{count} {kind} runs of {self.name}", PATIENCE)
        return self.runs(kind)

    def halfway_through_maps(self, workers=2):
        """Returns the runs that have finished. Each worker is then held in another."""
        self.await_runs("map", workers)
        self.allow(maps=MAPS // 2, reduces=0)
        runs = self.await_runs("map", MAPS // 2 + workers)
        self.until(lambda status: status.maps == f"{MAPS // 2}/{MAPS}", "half of the maps")
        return runs[: MAPS // 2]

    def halfway_through_reduces(self):
        self.allow(reduces=REDUCES // 2)
        self.until(lambda status: status.reduces == f"{REDUCES // 2}/{REDUCES}", "half the reduces")
        return self.runs("reduce")[: REDUCES // 2]

    def repeated(self):
        times = Counter(run.task for kind in ("map", "reduce") for run in self.runs(kind))
        return {task for task, count in times.items() if count > 1}

    def finish(self):
        """Its last status, once its bytes and counters are found to be those of a clean run."""
        result, clean = self.allow().wait().succeeded(), self._clean
        assert result.parts == clean.parts
        assert result.status.counters == clean.status.counters
        where_read = {"local_bytes", "remote_bytes"}
        counts = [each.status.statistics.model_dump(exclude=where_read) for each in (result, clean)]
        assert counts[0] == counts[1]
        return result.status


def on_two_disks_each(space):
    """Puts each file on two of the three worker nodes, and returns the input that reads them."""
    nodes = space.cluster.workers
    for index, (name, text) in enumerate(TEXTS.items()):
        for node in (nodes[index % 3], nodes[(index + 1) % 3]):
            (node.disk / space.name).mkdir(exist_ok=True)
            (node.disk / space.name / name).write_text(text)
    return {"path": f"node://{DISK}/{space.name}", "copies": 2}
