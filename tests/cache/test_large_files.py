"""With a cache, how a file is cut depends on that file alone."""

import gzip
import json

from mapreduce.planning import splitting

CODE = """
def mapper(_, row):
    yield row["site"], row["text"]

def reducer(site, texts):
    yield site, repr(list(texts))
"""


def test_a_csv_file_with_quoted_line_breaks_and_a_compressed_file(daily, monkeypatch):
    monkeypatch.setattr(splitting, "_STABLE_SPLIT", 64 << 10)
    monkeypatch.setattr(splitting, "_MAX_SPLIT", 64 << 10)
    rows = [{"site": f"site{n % 7}", "text": f"{n},\n{n**9}"} for n in range(5000)]
    table = "site,text\n" + "".join('{site},"{text}"\n'.format(**row) for row in rows)
    packed = gzip.compress("".join(json.dumps(row) + "\n" for row in rows).encode())
    daily.jobs.write({"rows/2.csv": table, "rows/3.jsonl.gz": packed})
    daily.code, daily.spec = CODE, {"inputs": [{"path": "rows"}], "partitions": 2}
    daily.run()
    tasks = daily.use[0].maps_run
    assert tasks > 2
    daily.jobs.write({"rows/1.jsonl.gz": packed})
    daily.check()
    assert (daily.use[0].maps_reused, daily.use[0].maps_run) == (tasks, 1)
    assert daily.run().parts == daily.run(cache=None).parts
