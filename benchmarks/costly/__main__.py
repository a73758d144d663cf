"""Compares `mapreduce run` with Ray Data and Daft on jobs whose records are slow.

Exits with 1 if a job fails or an output is wrong. A missed target only shows in the report.
"""

import argparse
import bisect
import json
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from benchmarks.costly.rows import DAFT, ONE_WORKER, PLAIN, ROWS, check, lines_of
from benchmarks.costly.service import LATENCY
from benchmarks.costly.targets import Sample, targets
from benchmarks.engines import mapreduce_run
from benchmarks.environments import CACHE, ROOT, UV, compile_bytecode, peers_python, variables
from benchmarks.measure import CommandError, isolated, measure
from benchmarks.outputs import WrongOutputError
from benchmarks.peers.arguments import CORES
from benchmarks.suites import OURS, RAY

HERE = Path(__file__).parent
REQUIREMENTS = HERE / "requirements.txt"
MODULES = {RAY: "ray_data", DAFT: "daft_frames", PLAIN: "plain"}
ENGINES = [OURS, ONE_WORKER, *MODULES]
DOWNLOAD = """
import sys, huggingface_hub
files = ["tokenizer.json", "onnx/model_quantized.onnx"]
model = "Xenova/all-MiniLM-L6-v2"
huggingface_hub.snapshot_download(model, allow_patterns=files, local_dir=sys.argv[1])
"""


@dataclass
class Runner:
    cache: Path
    scale: float
    reference: dict[str, Any] = field(default_factory=dict)

    def prepare(self) -> None:
        # Daft needs an older Arrow than the other benchmarks' peers have.
        self._python = peers_python(self.cache / "costly-peers", REQUIREMENTS)
        self._model, self._libraries = self.cache / "model", self.cache / "model-libraries"
        install = ["pip", "install", "--compile-bytecode", "--no-deps", "--python", sys.executable]
        into = ["--target", str(self._libraries), "--constraint", str(REQUIREMENTS)]
        subprocess.run([*UV, *install, *into, "onnxruntime", "tokenizers"], check=True)
        if not (self._model / "onnx/model_quantized.onnx").exists():
            subprocess.run([self._python, "-c", DOWNLOAD, self._model], check=True)
        compile_bytecode()

    def sample(self, name: str, engine: str, scratch: Path) -> Sample:
        row, lines = ROWS[name], lines_of(name, self.scale)
        source, output, record = scratch / "lines.txt", scratch / "output", scratch / "calls.json"
        source.write_text("\n".join(lines) + "\n")
        environment = variables(scratch) | {
            "PYTHONPATH": f"{ROOT}:{self._libraries}",
            "MODEL_FOLDER": str(self._model),
            "RAY_TMPDIR": str(scratch),
        }
        if engine not in MODULES:
            workers = 1 if engine == ONE_WORKER else row.workers
            spec = {
                "code": {"inline": (HERE / "functions.py").read_text()},
                "inputs": [{"path": str(source)}],
                "steps": [row.step],
                "output": {"path": str(output), "format": "parquet"},
            }
            command = [*mapreduce_run(spec, scratch), "--workers", str(workers)]
        else:
            module = f"benchmarks.costly.{MODULES[engine]}"
            command = [self._python, "-m", module, name, str(source), str(output)]
            # By hand, the share that our slots are given.
            threads = str(max(1, CORES // row.workers))
            environment |= {f"{each}_NUM_THREADS": threads for each in ("OMP", "RAYON")}
        if row.calls:
            command = [sys.executable, "-m", "benchmarks.costly.service", str(record), *command]
        seconds = measure(isolated(command), scratch, environment, timeout=300).seconds
        check(name, lines, output, self.reference)
        if not row.calls:
            return Sample(len(lines), seconds)
        seconds, times = json.loads(record.read_text())
        if engine == OURS and len(times) != len(lines):
            raise WrongOutputError(f"{len(times)} calls were made for {len(lines)} lines")
        busiest = max(bisect.bisect_left(times, time + 1) - at for at, time in enumerate(times))
        return Sample(len(lines), seconds, times[-1] - times[0] + LATENCY, busiest)


def _report(samples: dict[str, dict[str, list[Sample]]]) -> None:
    print("\n| Row | Engine | Median seconds |\n|---|---|---|")
    for row, engines in samples.items():
        for engine, found in engines.items():
            print(f"| {row} | {engine} | {statistics.median(s.seconds for s in found):.1f} |")
    print("\n| Target | Bound | Measured | While calling | Holds |\n|---|---|---|---|---|")
    for row, engines in samples.items():
        for target in targets(row, engines) if OURS in engines else ():
            figures = [f"{each:.2f}" if each else "" for each in (target.value, target.aside)]
            cells = [target.name, f"{target.bound} {target.limit:g}", *figures]
            print("|", " | ".join(cells), "| yes |" if target.holds else "| no |")


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.costly", description=__doc__)
    add = parser.add_argument
    add("--rows", nargs="+", choices=ROWS, default=list(ROWS), help="default: all")
    add("--rounds", type=int, default=3, help="runs of each engine on each row (default: 3)")
    add("--engines", nargs="+", choices=ENGINES, default=ENGINES)
    add("--scale", type=float, default=1, help="multiplies the number of records")
    add("--cache", type=Path, default=CACHE, help=f"for the peers and model (default: {CACHE})")
    options = parser.parse_args()
    runner, failed = Runner(options.cache.absolute(), options.scale), False
    runner.prepare()
    samples: dict[str, dict[str, list[Sample]]] = defaultdict(dict)
    cases = [(row, e) for row in options.rows for e in ROWS[row].engines if e in options.engines]
    for row, engine in cases * options.rounds:
        try:
            # Ray keeps sockets here, and a socket's path must be short.
            with tempfile.TemporaryDirectory(prefix="") as scratch:
                sample = runner.sample(row, engine, Path(scratch))
        except (CommandError, WrongOutputError) as error:
            print(f"{row}, {engine}: {error}", file=sys.stderr)
            failed = True
        else:
            print(f"{row}, {engine}: {sample.seconds:.1f} s", file=sys.stderr)
            samples[row].setdefault(engine, []).append(sample)
    _report(samples)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
