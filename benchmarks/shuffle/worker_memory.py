"""Prints the peak MiB of an agent's tables at M = 200,000 and R = 5,000, given how many workers.

No task runs. The agent's own classes take this worker's share of the map results, and the segments
of two partitions, which is as many as a worker with one slot fetches at once.
"""

import re
import sys
from pathlib import Path

import mapreduce.worker.agent  # noqa: F401
from mapreduce.protocol.control import Finished
from mapreduce.protocol.intermediates import MapOutput, PartitionSegments, SegmentHeader
from mapreduce.protocol.work import AttemptId, Counts, Success, TaskKind
from mapreduce.worker.finished_attempts import FinishedAttempts

MAPS, PARTITIONS = 200_000, 5000


def main(workers: int) -> None:
    finished = FinishedAttempts(Path.cwd())
    for index in range(MAPS // workers):
        attempt = AttemptId(0, TaskKind.MAP, index, 0)
        success = Success(Counts(input_records=index), {f"counter-{n}": index for n in range(10)})
        output = MapOutput(f"{index:100}", bytes(8 * PARTITIONS + 8), bytes(8 * PARTITIONS), index)
        finished.add(Finished(attempt, success), output)
        finished.serve(attempt)
    partitions = [PartitionSegments(MAPS), PartitionSegments(MAPS)]
    for segments in partitions:
        for index in range(MAPS):
            segments.add(SegmentHeader(index, 1000 + index, 2**63 + index, 0), "peer", 1000 * index)
    assert len(partitions[0].result().segments) == MAPS
    # Not `getrusage`, which would start from the peak of the process that started this one.
    print(int(re.findall(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[0]) / 1024)


if __name__ == "__main__":
    main(int(sys.argv[1]))
