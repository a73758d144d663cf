"""Measures the shuffle as it is between pods, and prints each figure beside its target."""

import argparse
import json
import statistics
import sys
import sysconfig
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks import datasets, outputs
from benchmarks.engines import job_spec, manifest
from benchmarks.environments import CACHE, compile_bytecode, script_variables
from benchmarks.measure import isolated, measure
from benchmarks.results import Case
from benchmarks.suites import OURS
from benchmarks.targets import Target
from benchmarks.workloads import WORKLOADS


def _sort(source: Path, way: str) -> tuple[float, float, str]:
    """The seconds, the bytes sent for each one that changed workers, and the output's digest."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        job, output, record = folder / "job.yaml", folder / "output", folder / "bytes.json"
        job.write_text(manifest("sort", job_spec(Case(OURS, "sort"), source, output)))
        run = [sys.executable, "-m", "benchmarks.shuffle.as_pods", way, str(job), str(record)]
        seconds = measure(isolated(run), folder, script_variables(folder), 600).seconds
        sent, shuffled = json.loads(record.read_text())
        # With two workers, half of the segments are already where they are needed.
        return seconds, 2 * sent / shuffled, outputs.digest(output)


def _same_output(*runs: tuple[float, float, str]) -> None:
    if len(digests := {digest for _, _, digest in runs}) > 1:
        raise outputs.WrongOutputError(f"the outputs differ: {digests}")


def _python_source(folder: Path) -> Path:
    """Real text that every machine has: our libraries' source, in lines of 300 words."""
    with open(folder / "source.txt", "w") as file:
        for path in sorted(Path(sysconfig.get_path("purelib")).rglob("*.py")):
            words = path.read_text("ascii", "ignore").split()
            for at in range(0, len(words), 300):
                print(*words[at : at + 300], file=file)
    return folder


def tls(scale: float, rounds: int) -> Iterator[Target]:
    source = datasets.prepare(WORKLOADS["sort"].dataset, scale, CACHE)
    runs = [_sort(source, way) for _ in range(rounds) for way in ("linked", "sent")]
    _same_output(*runs)
    linked, sent = (statistics.median(run[0] for run in runs[at::2]) for at in (0, 1))
    yield Target(
        f"sort over TLS, {sent:.1f} s, over linked, {linked:.1f} s", "at most", 1.3, sent / linked
    )


def compression(scale: float, rounds: int) -> Iterator[Target]:
    with tempfile.TemporaryDirectory() as folder:
        texts = {"Python source": _python_source(Path(folder))}
        texts["seeded words"] = datasets.prepare("short-text", scale, CACHE)
        for name, source in texts.items():
            _same_output(run := _sort(source, "sent"), _sort(source, "linked"))
            yield Target(f"share of the bytes sent: {name}", "at most", 1 / 3, run[1])


def memory(scale: float, rounds: int) -> Iterator[Target]:
    for workers in (2000, 10):
        with tempfile.TemporaryDirectory() as name:
            command = [sys.executable, "-m", "benchmarks.shuffle.worker_memory", str(workers)]
            measure(command, Path(name), script_variables(Path(name)), 600)
            mib = float(Path(name, "log").read_text())
        yield Target(f"an agent's MiB, as one of {workers:,} workers", "at most", 256, mib)


def main() -> None:
    rows = {row.__name__: row for row in (tls, compression, memory)}
    parser = argparse.ArgumentParser("python -m benchmarks.shuffle", description=__doc__)
    parser.add_argument("--rows", nargs="+", choices=rows, default=list(rows))
    parser.add_argument("--rounds", type=int, default=3, help="of the row tls (default: 3)")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the inputs' size")
    options = parser.parse_args()
    compile_bytecode()
    print("| Figure | Measured | At most |\n|---|---|---|")
    for row in options.rows:
        for target in rows[row](options.scale, options.rounds):
            print(f"| {target.name} | {target.value:.3g} | {target.limit:.3g} |", flush=True)


if __name__ == "__main__":
    main()
