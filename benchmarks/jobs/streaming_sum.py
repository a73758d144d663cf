"""A Hadoop Streaming combiner and reducer."""

import sys

current, total = None, 0
for line in sys.stdin:
    word, _, count = line.partition("\t")
    if word != current:
        if current is not None:
            sys.stdout.write(f"{current}\t{total}\n")
        current, total = word, 0
    total += int(count)
if current is not None:
    sys.stdout.write(f"{current}\t{total}\n")
