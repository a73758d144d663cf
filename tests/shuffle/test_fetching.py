"""Large segments reach another worker's reducer whole, whether they are linked or sent."""

import pytest

# The first two map tasks wait for each other, so each worker holds some of the output.
CODE = """
    import os, pathlib, time
    from mapreduce import task

    def mapper(_, line):
        meeting = pathlib.Path(task.params["meeting"])
        (meeting / str(os.getpid())).touch()
        while len(list(meeting.iterdir())) < 2:
            time.sleep(0.01)
        yield "key", line * 1_500_000

    def reducer(key, values):
        fetched = pathlib.Path(task.params["runs"]).glob("**/from-*")
        yield "links", sum(file.stat().st_nlink > 1 for file in fetched)
        for value in values:
            yield "".join(set(value)), len(value)
"""


@pytest.mark.parametrize("limits, links", [("", 1), ("link_bytes=2000000", 0)])
def test_segments_of_several_frames(jobs, monkeypatch, limits, links):
    monkeypatch.setenv("MAPREDUCE_SHUFFLE_LIMITS", limits)
    monkeypatch.setenv("MAPREDUCE_HOME", str(sections := jobs.folder / "runs"))
    jobs.write({"in": "a\nb\n"})
    (meeting := jobs.folder / "meeting").mkdir()
    result = jobs.run(
        CODE,
        processes=2,
        inputs=[{"path": "in", "splitSize": 2}],
        params={"meeting": str(meeting), "runs": str(sections)},
    )
    assert result.succeeded().lines == [f"links\t{links}", "a\t1500000", "b\t1500000"]
