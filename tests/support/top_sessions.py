"""A three-step job from S3 to S3: join CSV with Parquet, cut sessions, and keep the longest."""

import csv
import io
import random
from datetime import datetime, timedelta

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

CODE = '''
import functools
import itertools
import time
from datetime import timedelta

import boto3

from mapreduce import task


@functools.cache
def pass_gate(name):
    """Holds the job here until the test has done its damage."""
    client = boto3.client("s3")
    where = {"Bucket": task.params["bucket"], "Prefix": f"{task.params['prefix']}/open/{name}"}
    while "Contents" not in client.list_objects_v2(**where):
        time.sleep(0.2)


def users(_, row):
    yield int(row["id"]), (row["name"], row["country"])


def clicks(_, row):
    yield row["user"], row["time"]


def join(_, values):
    pass_gate("join")
    user = next(values)
    if isinstance(user, tuple):
        for moment in values:
            task.count("clicks")
            yield (*user, moment), moment


def sessions(user, moments):
    pass_gate("sessions")
    start = last = next(moments)
    clicks = 1
    for moment in moments:
        if moment - last > timedelta(minutes=30):
            yield user, (start, clicks)
            start, clicks = moment, 0
        last, clicks = moment, clicks + 1
    yield user, (start, clicks)


def by_length(user, session):
    (name, country), (start, clicks) = user, session
    row = {"country": country, "name": name, "start": start, "clicks": clicks}
    yield (country, clicks, name, start), row


def top(_, rows):
    for row in itertools.islice(rows, 10):
        yield None, row
'''

ANSWER = """
with joined as (select name, country, time from users join clicks on id::int = "user"),
gaps as (select *, time - lag(time) over (partition by name order by time) > interval 30 minutes gap
         from joined),
numbered as (select *, count(*) filter (gap) over (partition by name order by time) n from gaps),
sessions as (select country, name, min(time) "start", count(*) clicks
             from numbered group by country, name, n)
from sessions
qualify row_number() over (partition by country order by clicks desc, name, "start") <= 10
order by country, clicks desc, name, "start"
"""


class TopSessions:
    """Puts its input in an `S3Folder`."""

    def __init__(self, folder):
        self._folder = folder
        chance, countries = random.Random(4), ["Chile", "Côte d'Ivoire", "Korea, South", "Norway"]
        self._users = [
            {"id": str(n), "name": f'User "{n}"\nof {n % 7}', "country": chance.choice(countries)}
            for n in range(300)
        ]
        seconds = chance.sample(range(3 * 86_400), 30_000)
        self._clicks = pa.table(
            {
                # A few users make most clicks, and some clicks have no known user.
                "user": [int(320 * chance.random() ** 2) for _ in seconds],
                "time": [datetime(2025, 3, 1) + timedelta(seconds=each) for each in seconds],
                "page": [f"/page/{each % 1000}" for each in seconds],
            }
        )
        text, parquet = io.StringIO(), io.BytesIO()
        writer = csv.DictWriter(text, list(self._users[0]))
        writer.writeheader()
        writer.writerows(self._users)
        pq.write_table(self._clicks, parquet, row_group_size=4000)
        folder.write({"users.csv": text.getvalue().encode(), "clicks.parquet": parquet.getvalue()})

    def spec(self):
        root = "s3://$(bucket)/$(prefix)"
        users = {"path": f"{root}/users.csv", "splitSize": "4Ki"}
        clicks = {"path": f"{root}/*.parquet", "splitSize": "64Ki", "columns": ["user", "time"]}
        last = {"mapper": {"function": "by_length"}, "order": ["asc", "desc", "asc", "asc"]}
        return {
            "code": CODE,
            "params": {"bucket": self._folder.bucket, "prefix": self._folder.prefix},
            "inputs": [
                users | {"mapper": {"function": "users"}},
                clicks | {"mapper": {"function": "clicks"}},
            ],
            "steps": [
                {"name": "join", "reducer": {"function": "join"}},
                {"name": "sessions", "reducer": {"function": "sessions"}, "groupBy": 2},
                {"name": "top", "reducer": {"function": "top"}, "groupBy": 1} | last,
            ],
            "partitions": 5,
            "output": {"path": f"{root}/top", "format": "parquet"},
        }

    def open_gate(self, name):
        self._folder.write({f"open/{name}": b""})

    def check(self, status):
        assert status.phase == "Succeeded", status.message
        files = (self._folder / "top").read()
        assert list(files) == ["_SUCCESS", *(f"part-0000{n}.parquet" for n in range(5))]
        assert not self._folder.leftovers()
        parts = [pq.read_table(io.BytesIO(files[name])) for name in list(files)[1:]]
        rows = [tuple(row.values()) for row in pa.concat_tables(parts).to_pylist()]
        with duckdb.connect(config={"threads": 1}) as database:
            database.register("users", pa.Table.from_pylist(self._users))
            database.register("clicks", self._clicks)
            expected = database.sql(ANSWER).fetchall()
            [(joined,)] = database.sql('select count(*) from clicks where "user" < 300').fetchall()
        assert len(expected) == 40
        assert sorted(rows, key=lambda row: row[0]) == expected
        assert status.counters == {"clicks": joined}
