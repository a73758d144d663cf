"""Two jobs that could not hold their data in a worker's memory. `site` has `write` and `folder`."""

import random
import zlib

LIMIT = 256 * 2**20
VALUES = 50_000_000


class HugeKey:
    def __init__(self, site):
        site.write({"in/millions": "".join(f"{n:02d}\n" for n in range(VALUES // 10**6))})
        self.source = {}
        self.spec = {
            "code": """
                def mapper(_, line):
                    for n in range(int(line) * 10**6, (int(line) + 1) * 10**6):
                        yield "key", n

                def reducer(key, values):
                    for count, value in enumerate(values):
                        assert value == count
                    yield key, count + 1
                """
        }

    def check(self, result):
        assert result.succeeded().lines == [f"key\t{VALUES}"]


def _records(path):
    with path.open("rb") as file:
        yield from iter(lambda: file.read(1000), b"")


class LargeSort:
    """One reduce task sorts ten times the limit."""

    def __init__(self, site):
        chance, self._checksum = random.Random(0), 0
        for number in range(11):
            data = memoryview(chance.randbytes(LIMIT * 10 // 11_000 * 1000 + 1000))
            site.write({f"in/{number}": data})
            self._checksum += sum(zlib.crc32(data[n : n + 1000]) for n in range(0, len(data), 1000))
        self.source = {"format": "fixed", "recordSize": 1000, "keySize": 10}
        self.spec = {
            "steps": [{"reducer": {"builtin": "identity"}, "partitions": 1}],
            "output": {"format": "raw"},
        }

    def check(self, result):
        assert result.succeeded().status.statistics.input_bytes >= 10 * LIMIT
        checksum, last = 0, b""
        for record in _records(result.output / "part-00000"):
            assert last <= (last := record[:10])
            checksum += zlib.crc32(record)
        assert checksum == self._checksum
