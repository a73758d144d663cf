"""HDFS inside the cluster: map tasks go to their blocks."""

import os
import shutil
import subprocess

import pytest

from tests.support.hadoop import PROGRAMS
from tests.support.hadoop.on_kind import CONFIG_MAP, KindHdfs
from tests.support.jobs import MAPREDUCE
from tests.support.kind.space import eventually
from tests.support.programs import require

pytestmark = [pytest.mark.soak, pytest.mark.hadoop]

FILES, LINES, WIDTH = 12, 160_000, 100
BLOCK = 4 << 20


def test_nine_tenths_of_the_input_come_from_the_readers_own_node(cluster, new_space, capsys):
    require(*PROGRAMS, "jlink")
    space = new_space(restricted=False)
    hdfs = KindHdfs(space, BLOCK)
    space.write({f"in/{number}": "\n" for number in range(FILES)})
    space.start(
        name="fill",
        steps=[{"mapper": {"command": f"seq -f %0{WIDTH - 2}.0f {LINES}"}}],
        output={"path": "hdfs:///numbers"},
        workers={"count": 3, "hadoopConfig": {"name": CONFIG_MAP}},
    )
    assert (filled := space.await_ends()["fill"]).phase == "Succeeded", filled.message
    before = hdfs.served()

    (script := space.folder / "count.sh").write_text("wc -l\n")
    command = [*MAPREDUCE, "streaming", "--submit", "--namespace", space.name, "--workers", "3"]
    command += ["--hadoop-config", CONFIG_MAP, "-D", "mapreduce.job.name=count", "-file", script]
    command += ["-input", "hdfs:///numbers", "-output", "pvc://data/count", "-mapper", "count.sh"]
    command += ["-reducer", "awk '{ n += $1 } END { print n }'"]
    subprocess.run(command, env=os.environ | {"KUBECONFIG": str(cluster.kubeconfig)}, check=True)
    assert (space.folder / "count/part-00000").read_text() == f"{FILES * LINES}\t\n"

    def served():
        """The DataNodes publish their metrics every ten seconds."""
        totals = hdfs.served() - before
        return totals["disk"] >= max(totals["local"], FILES * LINES * WIDTH) and totals

    totals = eventually(served, "the DataNodes' metrics", timeout=40)
    share = totals["local"] / (totals["local"] + totals["remote"])
    [status] = [status for name, status in space.statuses().items() if name != "fill"]
    counts = status.steps[0].statistics
    with capsys.disabled():
        print(
            f"\n{status.steps[0].map.total} map tasks read {counts.input_bytes:,} bytes. "
            f"Local by the DataNodes' account: {share:.1%}, from {dict(totals)}. "
            f"By the job's: {counts.local_bytes / counts.input_bytes:.1%}."
        )
    shutil.rmtree(space.folder / "hadoop")
    assert totals["local"] + totals["remote"] >= counts.input_bytes == FILES * LINES * WIDTH
    assert share >= 0.9
    assert counts.local_bytes / counts.input_bytes >= 0.9
