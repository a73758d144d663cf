"""A Hadoop Streaming mapper."""

import sys

for line in sys.stdin:
    sys.stdout.write("".join([f"{word}\t1\n" for word in line.split()]))
