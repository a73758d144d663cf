"""What both engines are given. The numbers are those of datatrove's MinHash example."""

NGRAM, BANDS, HASHES_PER_BAND = 5, 14, 8
THRESHOLD = 0.8
FILES = 8
