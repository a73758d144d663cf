"""Times jobs on SeaweedFS, 30 ms away, against the same jobs on this machine's disk.

Exits with 1 if a job fails or an output is wrong. A missed target only shows in the report.
"""

import argparse
import os
import statistics
import sys
import tempfile
from pathlib import Path

from benchmarks.datasets import prepare
from benchmarks.environments import CACHE, compile_bytecode
from benchmarks.measure import isolated
from benchmarks.s3.bucket import Run, distant_bucket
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


def median(runs: list[Run]) -> Run:
    return Run(*map(statistics.median, zip(*runs, strict=True)))


def report(found: dict[str, tuple[Run, Run]], files: int) -> None:
    print("| Job | Store | Seconds | Server's CPU seconds | Proxy's | Requests | MiB |")
    print("|---" * 7 + "|")
    for name, runs in found.items():
        for store, run in zip(("disk", "S3"), runs, strict=True):
            times = " | ".join(f"{figure:.2f}" for figure in run[:3])
            print(f"| {name} | {store} | {times} | {run.requests:.0f} | {run.peak_mib:.0f} |")
    print("\n| Figure | At least | Measured | Holds |\n|---|---|---|---|")
    for name, (disk, s3) in found.items():
        share = disk.seconds / s3.seconds
        target = (
            Target("Small files a second", "at least", 1000, files / s3.seconds)
            if name == SMALL
            else Target(f"{name}: share of the disk's speed", "at least", 0.8, share)
        )
        holds = "yes" if target.holds else "no"
        print(f"| {target.name} | {target.limit} | {target.value:.2f} | {holds} |")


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
            pairs = [bucket.run_on_both(workload, source) for _ in range(options.rounds)]
            found[name] = median([disk for disk, _ in pairs]), median([s3 for _, s3 in pairs])
    report(found, files)


if __name__ == "__main__":
    main()
