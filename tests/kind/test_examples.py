"""What a user brings to a cluster: the examples as they stand, and packages from an index."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import mapreduce_operator
from tests.support.examples import EXAMPLES, NAMES, run_copy
from tests.support.jobs import Result
from tests.support.packages import USES_PACKAGES, make_index, serving


def test_every_example_gives_the_bytes_that_it_gives_on_one_machine(cluster, space, tmp_path):
    def run_on_cluster(name):
        manifest = EXAMPLES / name / "job.yaml"
        for folder in manifest.with_name("data").iterdir():
            if folder.name != "output":
                shutil.copytree(folder, space.folder / folder.name)
        status = mapreduce_operator.submit(
            manifest, namespace=space.name, kubeconfig=cluster.kubeconfig
        )
        return Result(status, space.folder / "output" / name, "")

    # The test cluster's pods cannot download a model, or reach this machine's loopback.
    names = [name for name in NAMES if name not in ("embed", "classify")]
    # All at once, their pods would starve a small machine's control plane.
    with ThreadPoolExecutor(2) as pool:
        for name, there in zip(names, pool.map(run_on_cluster, names), strict=True):
            here = run_copy(name, tmp_path)
            assert there.succeeded().parts == here.parts, name
            assert there.status.counters == here.status.counters, name


def test_a_worker_installs_requirements_from_the_index_that_the_job_names(cluster, space, tmp_path):
    space.write({"in/a": "a\n"})
    with serving(make_index(tmp_path), cluster.gateway) as url:
        job = space.start(
            {"inline": USES_PACKAGES, "requirements": ["greeting<2"]},
            workers={"count": 1, "env": [{"name": "PIP_INDEX_URL", "value": url}]},
        )
        assert job.wait().succeeded().lines == ["1.0\t0.3"]
