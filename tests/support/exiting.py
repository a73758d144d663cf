"""A job that writes files of its own, and leaves closing them to the end of its process."""

import gzip

LINES = [f"line-{n:03}" for n in range(50)]
CODE = """
import atexit, gzip, os, pathlib, uuid
from mapreduce import task

HERE, NAME = pathlib.Path(task.params["here"]), uuid.uuid4().hex
seen = open(HERE / f"seen-{NAME}", "w")
packed = gzip.open(HERE / f"packed-{NAME}", "wt")
count = 0

@atexit.register
def write_count():
    (HERE / f"hook-{NAME}").write_text(str(count))

def mapper(offset, line):
    global count
    count += 1
    print(line, file=seen)
    print(line, file=packed)
    yield line, 1
"""


def assert_nothing_was_lost(folder):
    for name, decode in (("seen", bytes), ("packed", gzip.decompress)):
        data = b"".join(decode(path.read_bytes()) for path in folder.glob(f"{name}-*"))
        assert sorted(data.decode().split()) == LINES
    assert sum(int(path.read_text()) for path in folder.glob("hook-*")) == len(LINES)
