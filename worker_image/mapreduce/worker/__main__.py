"""`python -m mapreduce.worker`: one worker, or with a flag, their fork server or a clean-up."""

import gc
import sys

if __name__ == "__main__":
    # Loading libraries makes many objects and no garbage.
    gc.disable()
    from mapreduce.worker.fork_server import run_fork_server
    from mapreduce.worker.start import abandon_output, run_worker

    gc.freeze()
    gc.enable()
    roles = {"": run_worker, "--fork-server": run_fork_server, "--abandon": abandon_output}
    sys.exit(roles[" ".join(sys.argv[1:])]())
