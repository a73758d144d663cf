"""The job's code exits as a program does, before its job says that it has ended."""

from tests.support.exiting import CODE, LINES, assert_nothing_was_lost


def test_files_are_closed_and_hooks_run_before_the_job_is_complete(space):
    space.write({"in/a.txt": "".join(f"{line}\n" for line in LINES)})
    # Hooks run last first. This one outlasts the grace period that a deleted pod gets.
    slow = "\nimport time\natexit.register(time.sleep, 8)"
    space.start(
        CODE + slow,
        params={"here": "/mapreduce/claims/data"},
        inputs=[{"path": "pvc://data/in", "splitSize": 100}],
        workers={"count": 2, "slots": 2},
        faults={"backupTasks": False},
    ).wait().succeeded()
    assert_nothing_was_lost(space.folder)
