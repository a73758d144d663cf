"""Times jobs on SeaweedFS, 30 ms away, against the same jobs on this machine's disk.

The floor is two plain processes that only move the same objects. It allows a job the longer of two
times: the floor's own, and the disk's plus the floor's CPU time in the server and proxy, per core.

Exits with 1 if a job fails or an output is wrong. A missed target only shows in the report.
"""

import argparse
import os
import statistics
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from benchmarks.datasets import prepare
from benchmarks.environments import CACHE, compile_bytecode
from benchmarks.measure import isolated
from benchmarks.peers.arguments import CORES
from benchmarks.s3.bucket import Run, Runs, distant_bucket
from benchmarks.targets import Target

SMALL_FILES, LINES_PER_SMALL_FILE = 10_000, 10
SMALL = "small files"


def small_files(text: Path, count: int, folder: Path) -> Path:
    folder.mkdir()
    with min(text.iterdir()).open("rb") as lines:
        for number in range(count):
            content = b"".join(next(lines) for _ in range(LINES_PER_SMALL_FILE))
            (folder / f"{number:05d}.txt").write_bytes(content)
    return folder


def median(runs: Sequence[Run]) -> Run:
    return Run(*map(statistics.median, zip(*runs, strict=True)))


def report(found: dict[str, Runs], files: int) -> None:
    print("| Job | Store | Seconds | Server's CPU seconds | Proxy's | Requests | MiB |")
    print("|---" * 7 + "|")
    for name, runs in found.items():
        for store, run in zip(("disk", "S3", "S3, the floor"), runs, strict=True):
            times = " | ".join(f"{figure:.2f}" for figure in run[:3])
            print(f"| {name} | {store} | {times} | {run.requests:.0f} | {run.peak_mib:.0f} |")
    print("\n| Figure | At least | Measured | The floor allows | Holds |" + "\n" + "|---" * 5 + "|")
    for name, (disk, s3, floor) in found.items():
        title, limit, amount = (
            ("Small files a second", 1000, files)
            if name == SMALL
            else (f"{name}: share of the disk's speed", 0.8, disk.seconds)
        )
        target = Target(title, "at least", limit, amount / s3.seconds)
        # The job's own work fills the cores, which it shares with the server and the proxy.
        shared = disk.seconds + (floor.server_seconds + floor.proxy_seconds) / CORES
        allowed, holds = amount / max(floor.seconds, shared), "yes" if target.holds else "no"
        print(f"| {title} | {limit} | {target.value:.2f} | {allowed:.2f} | {holds} |")


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.s3", description=__doc__)
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--scale", type=float, default=1, help="multiplies records and files")
    parser.add_argument("--data", type=Path, default=CACHE, help=f"default: {CACHE}")
    options = parser.parse_args()
    # The server, the proxy and the jobs share one network, which has nothing but loopback.
    if not os.environ.get("BENCHMARK_IS_ISOLATED"):
        command = isolated(sys.orig_argv)
        os.execvpe(command[0], command, os.environ | {"BENCHMARK_IS_ISOLATED": "1"})
    compile_bytecode()
    text, files = prepare("text", options.scale, options.data), round(SMALL_FILES * options.scale)
    found = {}
    with tempfile.TemporaryDirectory() as folder, distant_bucket(Path(folder)) as bucket:
        for name, workload, source in (
            ("documents", "documents", prepare("documents", options.scale, options.data)),
            ("wordcount", "wordcount", text),
            (SMALL, "wordcount", small_files(text, files, Path(folder, "small"))),
        ):
            bucket.upload(source)
            rounds = [bucket.run_all(workload, source) for _ in range(options.rounds)]
            found[name] = Runs(*map(median, zip(*rounds, strict=True)))
    report(found, files)


if __name__ == "__main__":
    main()
