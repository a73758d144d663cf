"""Growth, shrinking and running out of memory, among all the other faults."""

import os
from itertools import pairwise

from tests.simulation.sizing import MAX_WORKERS, SizedCluster

SEEDS = int(os.environ.get("SIMULATION_SEEDS", "20"))


def test_every_seed_ends_in_the_right_result_as_workers_come_and_go():
    grew = shrank = moved = 0
    for seed in range(SEEDS):
        cluster = SizedCluster(seed)
        try:
            cluster.run()
        except Exception as error:
            error.add_note(f"seed {seed}")
            raise
        grew += MAX_WORKERS in cluster.counts
        shrank += any(before > after > 0 for before, after in pairwise(cluster.counts))
        moved += cluster.larger_successes > 0
    assert min(grew, shrank, moved) >= SEEDS / 20
