"""Real processes that die of SIGKILL, as the kernel would have it, and that use memory."""

MIB = 2**20


def test_a_record_that_runs_out_of_memory_is_not_skipped_as_one_that_crashes(jobs):
    jobs.write({"in": "good\ncrashes\nlarge\n"})
    code = """
        import os, signal

        def mapper(offset, line):
            if line != "good":
                os.kill(os.getpid(), signal.SIGSEGV if line == "crashes" else signal.SIGKILL)
            yield offset, line
    """
    result = jobs.run(code, processes=1, faults={"maxSkippedRecords": 5})
    status = result.failed("s0-map-00000 ran out of memory", "workers.maxMemory").status
    assert [failure.cause for failure in status.failures] == ["crash"] + ["infrastructure"] * 3


def test_each_step_has_its_own_peak(jobs):
    jobs.write({"in": "line\n"})
    code = """
        def large(offset, line):
            yield offset, len(b"x" * 200 * 2**20)

        def small(offset, size):
            yield offset, size
    """
    steps = [{"mapper": {"function": name}} for name in ("large", "small")]
    large, small = jobs.run(code, processes=1, steps=steps).succeeded().status.steps
    assert 150 * MIB < large.peak_memory_bytes - small.peak_memory_bytes < 250 * MIB
    assert large.requested_memory_bytes is None
