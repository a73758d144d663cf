"""Compares `mapreduce run` with other engines on this machine's cores.

Exits with 1 if a job fails or an output is wrong. A missed target only shows in the report.
"""

import argparse
import math
import os
import platform
import re
import subprocess
import sys
import time
from pathlib import Path

import psutil

from benchmarks.engines import PEER_MODULES
from benchmarks.environments import (
    CACHE,
    REQUIREMENTS,
    ROOT,
    compile_bytecode,
    daft_python,
    peers_python,
)
from benchmarks.kind import Cluster
from benchmarks.report import report
from benchmarks.results import Case, Results
from benchmarks.runner import Runner
from benchmarks.suites import DAFT, SUITES
from benchmarks.workloads import WORKLOADS
from mapreduce.shuffle import COMPILED


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    add = parser.add_argument
    local = [suite for suite in SUITES if suite != "kind"]
    add("--suites", nargs="+", choices=SUITES, default=local, help="default: all but kind")
    add("--engines", nargs="+", metavar="NAME", help="only these engines")
    add("--workloads", nargs="+", metavar="NAME", help="only these workloads")
    add("--scale", type=float, default=1, help="multiplies the size of every input")
    add("--repeats", type=int, default=3, help="runs of each case (default: 3)")
    add("--budget", type=float, default=math.inf, help="seconds after which a case is not repeated")
    add("--timeout", type=float, default=900, help="seconds for one run (default: 900)")
    add("--results", type=Path, help="the JSON file; one that exists is continued")
    add("--cache", type=Path, default=CACHE, help=f"where inputs are kept (default: {CACHE})")
    add("--prepare", action="store_true", help="only install the peers and make the inputs")
    add("--report", action="store_true", help="only write the report and chart of --results again")
    add = parser.add_argument_group("the kind suite, on a cluster with the operator").add_argument
    add("--context", help="the cluster's kubectl context")
    add("--namespace", default="default")
    add("--claim", default="data", help="a ReadWriteMany claim (default: data)")
    add("--image", help="the operator's image, which the plain Jobs run too")
    return parser


def _setting() -> dict[str, str]:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return {
        "date": time.strftime("%Y-%m-%d"),
        "processor": model[1] if model else platform.machine(),
        "cores": str(len(os.sched_getaffinity(0))),
        "memory": f"{psutil.virtual_memory().total / 2**30:.0f} GiB",
        "load at the start": f"{os.getloadavg()[0]:.2f}",
        "Python": platform.python_version(),
        "compiled module": "yes" if COMPILED else "no",
        "peers": ", ".join(REQUIREMENTS.read_text().split()),
    }


def _chosen(options: argparse.Namespace) -> list[Case]:
    return [
        case
        for case in dict.fromkeys(case for suite in options.suites for case in SUITES[suite])
        if case.engine in (options.engines or [case.engine])
        and case.workload in (options.workloads or [case.workload])
    ]


def _publish(results: Results, path: Path) -> None:
    print(text := report(results))
    path.with_suffix(".md").write_text(text)
    if any(results.median(case) for case in SUITES["workloads"] if case.size):
        chart = [peers_python(), "-m", "benchmarks.chart", path, path.with_suffix(".svg")]
        subprocess.run(chart, cwd=ROOT, check=True)
    print(f"The results are in {path}, with the report and chart beside it.", file=sys.stderr)


def main() -> int:
    parser = _parser()
    options = parser.parse_args()
    cache, cases = options.cache.absolute(), _chosen(options)
    path = (options.results or cache / time.strftime("results-%Y%m%d-%H%M%S.json")).absolute()
    results = Results.load(path) if path.exists() else Results(options.scale, _setting())
    if options.report:
        if not path.exists():
            parser.error("--report needs --results to name the file of an earlier run")
        _publish(results, path)
        return 1 if results.problems() else 0
    if not cases:
        parser.error("--engines and --workloads match nothing in these suites")
    if results.scale != options.scale:
        parser.error(f"{path} holds a run with --scale {results.scale:g}")
    cluster = None
    if "kind" in options.suites:
        if not (options.context and options.image):
            parser.error("the kind suite needs --context and --image")
        cluster = Cluster(
            options.context, options.namespace, options.claim, options.image, options.timeout
        )

    runner = Runner(results, cache, options.timeout, cluster)
    engines = {case.engine for case in cases}
    if engines & PEER_MODULES.keys():
        peers_python()
    if DAFT in engines:
        daft_python()
    compile_bytecode()
    for case in cases:
        if case.workload in WORKLOADS:
            runner.prepare(case)
    # New inputs must not be written back to the disk during a measurement.
    os.sync()
    if options.prepare:
        return 0
    path.parent.mkdir(parents=True, exist_ok=True)
    for sample in runner.run(cases, options.repeats, options.budget):
        results.save(path)
        print(f"{sample.case}: {sample.error or f'{sample.seconds:.3g} s'}", file=sys.stderr)
    _publish(results, path)
    return 1 if results.problems() else 0


if __name__ == "__main__":
    sys.exit(main())
