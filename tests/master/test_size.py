import json
import random

from benchmarks.scale.__main__ import simulate
from benchmarks.scale.simulated_job import SimulatedJob
from mapreduce.protocol.work import TaskKind
from mapreduce_operator.master.checkpoint import Checkpoint, restore_tasks, store_tasks
from mapreduce_operator.master.history_recorder import shorten
from mapreduce_operator.master.job_progress import JobProgress
from mapreduce_operator.master.task_table import TaskTable


def test_the_checkpoint_at_the_papers_scale_fits_its_share_and_opens_whole():
    draw, workers = random.Random(0), [f"1-{number}" for number in range(2000)]
    maps = TaskTable(0, TaskKind.MAP, 200_000)
    maps.winners = draw.choices([*workers, *[None] * 200], k=maps.total)
    maps.counted = bytearray(bool(winner) or draw.random() < 0.5 for winner in maps.winners)
    packed = Checkpoint(JobProgress(), maps=store_tasks(maps)).pack()
    assert len(packed) < 460 * 1024
    restored = TaskTable(0, TaskKind.MAP, maps.total)
    restore_tasks(restored, Checkpoint.unpack(packed).maps)
    assert (restored.winners, restored.counted) == (maps.winners, maps.counted)


def test_many_workers_outlast_their_master_and_repeat_nothing():
    figures = simulate(SimulatedJob(maps=3000, partitions=150, workers=70))
    assert figures["maps started after it"] == figures["maps idle at the takeover"]


def test_shortened_text_is_measured_as_json_and_keeps_both_ends():
    short = shorten("start" + "\0😀" * 5000 + "end", 500)
    assert len(json.dumps(short)) <= 500
    assert short.startswith("start") and short.endswith("end")
