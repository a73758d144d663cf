"""The inputs and scripts of the jobs that are compared with Hadoop."""

import bz2
import gzip
import io
import random
import tarfile
import zipfile

SCRIPTS = {
    "words.py": """
import sys
for line in sys.stdin.buffer:
    for word in line.split():
        sys.stdout.buffer.write(word + b"\\t1\\n")
        print("reporter:counter:Words,seen,1", file=sys.stderr)
    print("reporter:status:at a line of", len(line), file=sys.stderr)
print("reporter:counter:Words,with, a comma,1", file=sys.stderr)
print("reporter:counter:Words,never,0", file=sys.stderr)
sys.stderr.write("reporter:counter:Tasks,map,1")
""",
    "total.py": """
import itertools, sys
pairs = (line.rstrip(b"\\n").split(b"\\t") for line in sys.stdin.buffer)
for key, group in itertools.groupby(pairs, lambda pair: pair[0]):
    sys.stdout.buffer.write(b"%s\\t%d\\n" % (key, sum(int(value) for _, value in group)))
""",
    "lookup.py": """
import sys
names = dict(line.split() for path in sys.argv[1:] for line in open(path))
for line in sys.stdin:
    shop, amount, _ = line.split("\\t")
    print(names.get(shop, "unknown"), amount, sep="\\t")
""",
    "where.sh": """
echo "$(basename "$mapreduce_map_input_file") $(basename "$map_input_file")" \\
  "$mapreduce_map_input_start+$mapreduce_map_input_length $(wc -l)" \\
  "$mapreduce_task_ismap $mapreduce_task_partition $GREETING $my_own_setting" \\
  "${mapreduce_task_id##*_} ${mapreduce_task_attempt_id#*_m_} ${mapreduce_map_input_file%%/*}"
""",
    "count.sh": """
echo reporter:counter:Tasks,reduce,1 >&2
wc -l
""",
    "aggregates.py": """
import sys
for line in sys.stdin:
    shop, amount, item = line.split()
    for kind in "LongValueSum", "LongValueMax", "LongValueMin":
        print(f"{kind}:{kind[-3:]} {shop}\\t{amount}")
    for kind in "StringValueMax", "StringValueMin", "UniqValueCount":
        print(f"{kind}:{kind} {shop}\\t{item}")
    print(f"DoubleValueSum:double {shop}\\t{int(amount) * 1024.25}")
    print(f"ValueHistogram:items {shop}\\t{item}\\t2")
""",
}
_WORDS = "the a river Ferry ferry café naïve 東京 Ωmega 😀 x y z 10 9 -3 ~ _ end.".split()  # noqa: SIM905
_AWKWARD = (
    b"\xef\xbb\xbfafter a mark\r\nlone\rreturn\n\n\ttab first\ntab last\t\ntwo\t\ttabs\n"
    b"not \xff\xfe utf8\t\xe9\nnul\x00\x01\x02\tbytes\n\xef\xbb\xbfmark inside\n\r\n\rno ending"
)
_NUMBERS = "0.5 -0.25 -.3 7. 12abc 1e3 -40 -4 003 100 99.99 123456789012345678901 junk".split()  # noqa: SIM905


def _zip(name, text):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        archive.writestr(name, text)
    return packed.getvalue()


def _tar(name, data):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as archive:
        member = tarfile.TarInfo(name)
        member.size = len(data)
        archive.addfile(member, io.BytesIO(data))
    return packed.getvalue()


def files():
    chance = random.Random(7)

    def prose(lines):
        words = (chance.choices(_WORDS, k=chance.randrange(9)) for _ in range(lines))
        return "".join(" ".join(line) + "\n" for line in words).encode()

    amounts = chance.sample(range(-500, 5000), 600)
    sales = [(f"shop{chance.randrange(12)}", n, f"item{chance.randrange(30)}") for n in amounts]
    addresses = {".".join(str(chance.randrange(1, 14)) for _ in range(4)) for _ in range(300)}
    shells = {".py": "#!/usr/bin/env python3", ".sh": "#!/bin/sh"}
    return {f"scripts/{name}": shells[name[-3:]] + text for name, text in SCRIPTS.items()} | {
        "text/a.txt": prose(200),
        "text/b.txt": prose(500),
        "text/c.txt": prose(50),
        "text/empty.txt": "",
        "text/_skipped": "not read\n",
        "packed/a.gz": gzip.compress(prose(100)) + gzip.compress(prose(30)),
        "packed/b.bz2": bz2.compress(prose(100)),
        "awkward/bytes": _AWKWARD,
        "even/lines": "".join(f"{number:09}\n" for number in range(1030)),
        "sales/first.tsv": "".join(f"{a}\t{b}\t{c}\n" for a, b, c in sales[:400]),
        "sales/second.tsv": "".join(f"{a}\t{b}\t{c}\n" for a, b, c in sales[400:]),
        "commas/sales.csv": "shop,amount,item\n" + "".join(f"{a},{b},{c}\n" for a, b, c in sales),
        "addresses/all": "\n".join(sorted(addresses)),
        "numbers/all": "".join(f"n\t{number}\n" for number in _NUMBERS) + "n\n",
        "ties/one": "a\t1\tsame\nb\t2\tsame\n",
        "side/names.txt": "shop1 North\nshop2 South\n",
        "side/more.zip": _zip("inner/names.txt", "shop3 East\n"),
        "side/most.tar.gz": _tar("names.txt", b"shop4 West\n"),
    }
