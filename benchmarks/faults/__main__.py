"""Runs a paced sort clean, with a worker killed, and with a slow worker, with backups or not."""

import argparse
import tempfile
from pathlib import Path

from benchmarks.faults.restart import seconds_to_first_task
from benchmarks.faults.sorts import run_all


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.faults", description=__doc__)
    parser.add_argument("--task-seconds", type=float, default=3.0)
    parser.add_argument(
        "--restart",
        type=Path,
        metavar="FOLDER",
        help="time an operator restart instead, as root, on the cluster that make kind-demo keeps",
    )
    options = parser.parse_args()
    if options.restart:
        print(f"first task after {seconds_to_first_task(options.restart):.1f} s")
        return
    with tempfile.TemporaryDirectory() as folder:
        results = run_all(Path(folder), options.task_seconds)
    print(f"{'run':16}{'seconds':>9}{'against clean':>15}{'workers lost':>14}{'backups':>9}")
    for name, (seconds, status) in results.items():
        backups = status.steps[0].map.backups + status.steps[0].reduce.backups
        extra = seconds / results["clean"][0] - 1
        print(f"{name:16}{seconds:9.1f}{extra:+15.1%}{status.workers.lost:14}{backups:9}")


if __name__ == "__main__":
    main()
