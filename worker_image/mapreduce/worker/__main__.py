"""`python -m mapreduce.worker`: one worker, or with a flag, their fork server or a clean-up."""

import gc
import os
import sys

if __name__ == "__main__":
    # Loading libraries makes many objects and no garbage.
    gc.disable()
    # numpy would start a thread for each core of the node. Each slot asks for its share instead.
    asked = os.environ.get("OPENBLAS_NUM_THREADS")
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    import numpy  # noqa: F401

    del os.environ["OPENBLAS_NUM_THREADS"]
    if asked:
        os.environ["OPENBLAS_NUM_THREADS"] = asked
    from mapreduce.worker.fork_server import run_fork_server
    from mapreduce.worker.start import abandon_output, run_worker

    gc.freeze()
    gc.enable()
    roles = {"": run_worker, "--fork-server": run_fork_server, "--abandon": abandon_output}
    sys.exit(roles[" ".join(sys.argv[1:])]())
