"""`near_distinct`, made of a dataset's public operations.

Its records are bytes, which cost a shuffle least. A text's vertex is its position and then its
digest, so the smallest vertex of a cluster is its first text.
"""

from collections.abc import Callable, Iterator
from operator import itemgetter
from typing import TYPE_CHECKING, Any

from mapreduce.pipeline.minhash import MinHash, digest_of

if TYPE_CHECKING:
    from mapreduce_operator.pipeline.dataset import Dataset

# The parts of a bucket's member.
_VERTEX, _DIGEST, _SKETCH, _BUCKET = slice(24), slice(8, 24), slice(24, 80), slice(80, None)
_GROUP = slice(80, 84)
"""Most buckets have one member, so those that start alike share a call."""
_COMPARED = 16
"""How many of a bucket's unlike texts the next one is compared with."""


def near_distinct(
    records: "Dataset[Any]", text_of: Callable[[Any], Any], minhash: MinHash
) -> "Dataset[Any]":
    def hashed(record: Any) -> tuple[bytes, bytes]:
        text = text_of(record)
        return digest_of(text), minhash.digits(text)

    def in_buckets(numbered: tuple[int, tuple[bytes, bytes]]) -> list[bytes]:
        position, (digest, digits) = numbered
        start = position.to_bytes(8) + digest + minhash.sketch(digits)
        members = [start + digits[band] + name for name, band in minhash.bands.items()]
        # One more bucket, so that exact copies meet however crowded the others are.
        return [*members, start + digest.hex().encode()]

    def links(_: bytes, members: Iterator[bytes]) -> Iterator[tuple[bytes, bytes]]:
        unlike: dict[bytes, list[bytes]] = {}
        for member in members:
            if (bucket := member[_BUCKET]) not in unlike:
                unlike[bucket] = [member]
                continue
            alike = [m for m in unlike[bucket] if minhash.are_alike(member[_SKETCH], m[_SKETCH])]
            yield from ((member[_VERTEX], other[_VERTEX]) for other in alike)
            if not alike:
                unlike[bucket] = [*unlike[bucket], member][-_COMPARED:]

    def removal(labelled: tuple[bytes, bytes]) -> list[tuple[bytes]]:
        vertex, first = labelled
        return [] if vertex[_DIGEST] == first[_DIGEST] else [(vertex[_DIGEST],)]

    # Lending a call to another slot would cost more than hashing does, so tasks are kept whole.
    hashes = records.map(hashed, stateless=False)
    # Numbered after hashing, so that a cache can keep a file's hashes wherever the file comes.
    members = hashes.with_position().flat_map(in_buckets)
    edges = members.group_by(itemgetter(_GROUP)).map_groups(links)
    removals = edges.connected_components().flat_map(removal)
    # A removal is a digest with no record. It comes first, and so displaces the text's records.
    by_digest = removals.union(records.map(lambda record: (digest_of(text_of(record)), record)))
    return by_digest.distinct(0).flat_map(lambda each: each[1:])
