"""`python -m mapreduce.worker`: one worker, or with a flag, a nursery of them or a clean-up."""

import sys

from mapreduce.worker.nursery import run_nursery
from mapreduce.worker.start import abandon_output, run_worker

if __name__ == "__main__":
    roles = {"": run_worker, "--nursery": run_nursery, "--abandon": abandon_output}
    sys.exit(roles[" ".join(sys.argv[1:])]())
