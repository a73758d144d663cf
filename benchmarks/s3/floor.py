"""What no engine can avoid: plain processes fetch a job's input, and store as much as it wrote.

They parse nothing and commit nothing, and sign their own requests, which costs less than boto3.

`python -m benchmarks.s3.floor PROCESSES FILE`, where the file holds JSON: the paths to fetch, and
the size of each path to store.
"""

import json
import multiprocessing
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import urllib3
from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

_AT_ONCE = 32
_BLOCK = os.urandom(1 << 20)


def move(fetched: list[str], stored: list[tuple[str, int]]) -> None:
    credentials = Credentials(os.environ["AWS_ACCESS_KEY_ID"], os.environ["AWS_SECRET_ACCESS_KEY"])
    signer = S3SigV4Auth(credentials, "s3", os.environ["AWS_DEFAULT_REGION"])
    connections = urllib3.PoolManager(maxsize=_AT_ONCE)

    def send(method: str, path: str, size: int = 0) -> None:
        url = f"{os.environ['AWS_ENDPOINT_URL']}/{path}"
        body = (_BLOCK * -(-size // len(_BLOCK)))[:size]
        signer.add_auth(request := AWSRequest(method, url, data=body))
        answer = connections.request(method, url, body=body, headers=dict(request.headers))
        if answer.status != 200:
            raise OSError(f"{method} {url}: {answer.status} {answer.data!r}")

    with ThreadPoolExecutor(_AT_ONCE) as threads:
        list(threads.map(lambda path: send("GET", path), fetched))
        list(threads.map(lambda file: send("PUT", *file), stored))


if __name__ == "__main__":
    count, (fetched, stored) = int(sys.argv[1]), json.loads(Path(sys.argv[2]).read_text())
    with multiprocessing.Pool(count) as pool:
        pool.starmap(move, [(fetched[n::count], stored[n::count]) for n in range(count)])
