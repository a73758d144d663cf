"""Random pipelines give what the same operations give on Python's lists."""

import dataclasses
import enum
import itertools
import random
from collections import Counter, defaultdict, namedtuple

import pytest

import mapreduce_operator as mr


def classes():
    """Made in a function, so that they travel by value, as a script's do."""

    @dataclasses.dataclass(frozen=True, order=True)
    class Point:
        x: int
        label: str = "p"

    Point.__qualname__ = "Point"  # As its copies have it.
    return Point, namedtuple("Pair", "x y"), enum.Enum("Colour", "RED GREEN BLUE")


def functions():
    point, pair, colour = classes()

    def number(record):
        return sum(map(ord, repr(record))) % 23

    shapes = [
        lambda n: n,
        lambda n: f"s{n}",
        lambda n: None if n % 3 else b"\x80" * n,
        lambda n: point(n % 5),
        lambda n: pair(n % 3, [n]),
        lambda n: {"n": n % 4, "at": point(n % 2)},
        lambda n: (n % 2, (colour(n % 3 + 1), None)),
    ]
    keys = [
        lambda r: number(r) % 4,
        lambda r: str(number(r) % 3),
        lambda r: (number(r) % 2, str(number(r) % 3)),
        lambda r: point(number(r) % 3),
        lambda r: pair(number(r) % 2, 0),
    ]
    return number, shapes, keys


@dataclasses.dataclass
class Both:
    dataset: object
    model: list
    is_ordered: bool = True


def grouped(records, key):
    groups = defaultdict(list)
    for record in records:
        groups[key(record)].append(record)
    return groups


class Generator:
    def __init__(self, seed, folder):
        self.chance, self.folder, self.made = random.Random(seed), folder, []
        self.number, self.shapes, self.keys = functions()

    def source(self):
        chance = self.chance
        numbers = [chance.randrange(20) for _ in range(chance.choice([0, 1, 12, 12, 25]))]
        if chance.random() < 0.5:
            items = list(map(chance.choice(self.shapes), numbers))
            return Both(mr.from_items(items), items)
        path = self.folder / f"{chance.random()}.txt"
        path.write_text("".join(f"{n}\n" for n in numbers))
        return Both(mr.read(path, split_size=24), list(map(str, numbers)))

    def pipeline(self, depth):
        if self.made and self.chance.random() < 0.15:
            return self.chance.choice(self.made)
        if not depth:
            return self.source()
        names = "map filter flat_map batches alone fold groups distinct sort join union repeat"
        made = getattr(self, self.chance.choice(names.split()))(self.pipeline(depth - 1))
        self.made.append(made)
        return made

    def ordered(self, both):
        if both.is_ordered:
            return both
        return Both(both.dataset.sort_by(repr), sorted(both.model, key=repr))

    def map(self, both, **options):
        shape, number = self.chance.choice(self.shapes), self.number
        dataset = both.dataset.map(lambda record: shape(number(record)), **options)
        return Both(dataset, [shape(number(record)) for record in both.model], both.is_ordered)

    def alone(self, both):
        return self.map(both, **self.chance.choice([{"concurrency": 3}, {"retries": 1}]))

    def filter(self, both):
        number = self.number
        kept = [record for record in both.model if number(record) % 3]
        return Both(both.dataset.filter(lambda record: number(record) % 3), kept, both.is_ordered)

    def flat_map(self, both):
        number = self.number

        def copies(record):
            yield from [record] * (number(record) % 3)

        model = [copy for record in both.model for copy in copies(record)]
        return Both(both.dataset.flat_map(copies), model, both.is_ordered)

    def batches(self, both):
        dataset = both.dataset.map_batches(lambda batch: [[r, len(batch) <= 4] for r in batch], 4)
        return Both(dataset, [[record, True] for record in both.model], both.is_ordered)

    def fold(self, both):
        key, name = (
            self.chance.choice(self.keys),
            self.chance.choice(["count", "sum", "min", "max"]),
        )
        value = self.number if name == "sum" else self.chance.choice(self.keys)
        groups, fold = both.dataset.group_by(key), {"sum": sum, "min": min, "max": max}.get(name)
        model = [
            (each, fold(map(value, records)) if fold else len(records))
            for each, records in grouped(both.model, key).items()
        ]
        return Both(getattr(groups, name)(value) if fold else groups.count(), model, False)

    def groups(self, both):
        both, key = self.ordered(both), self.chance.choice(self.keys)
        dataset = both.dataset.group_by(key).map_groups(lambda k, records: [(k, list(records))])
        return Both(dataset, list(grouped(both.model, key).items()), False)

    def distinct(self, both):
        both, key = self.ordered(both), self.chance.choice([None, *self.keys])
        firsts = [records[0] for records in grouped(both.model, key or repr).values()]
        return Both(both.dataset.distinct(key), firsts, False)

    def sort(self, both):
        both, key = self.ordered(both), self.chance.choice(self.keys)
        descending = self.chance.random() < 0.5
        model = sorted(both.model, key=key, reverse=descending)
        return Both(both.dataset.sort_by(key, descending), model)

    def join(self, left):
        right, key = self.pipeline(1), self.chance.choice(self.keys)
        how = self.chance.choice(["inner", "left", "outer", "anti"])
        lefts, rights = grouped(left.model, key), grouped(right.model, key)
        model = [pair for k in lefts for pair in itertools.product(lefts[k], rights.get(k, []))]
        alone = [record for record in left.model if key(record) not in rights]
        if how != "inner":
            model += [(record, None) for record in alone]
        if how == "outer":
            model += [(None, record) for record in right.model if key(record) not in lefts]
        return Both(
            left.dataset.join(right.dataset, key, how), alone if how == "anti" else model, False
        )

    def union(self, first):
        second = self.pipeline(1)
        is_ordered = first.is_ordered and second.is_ordered
        return Both(first.dataset.union(second.dataset), first.model + second.model, is_ordered)

    def repeat(self, both):
        number, fixed, rounds = self.number, self.pipeline(0), self.chance.choice([None, 1, 2])

        def one_round(numbers):
            return numbers.map(lambda n: n // 3).union(fixed.dataset.map(number)).distinct()

        model = list(map(number, both.model))
        for _ in range(rounds or 5):
            model = list({n // 3 for n in model} | set(map(number, fixed.model)))
        return Both(both.dataset.map(number).repeat(one_round, rounds), model, False)


def check(seed, folder, **settings):
    generator = Generator(seed, folder)
    both = generator.pipeline(depth=4)
    with mr.here(progress=False, partitions=1 + seed % 3, **settings):
        records = both.dataset.collect()
    arranged = list if both.is_ordered else lambda found: sorted(found, key=repr)
    assert arranged(records) == arranged(both.model)
    # Equality alone would let a named tuple pass as a tuple, or True as 1.
    assert Counter(map(repr, records)) == Counter(map(repr, both.model))


@pytest.mark.parametrize("seed", range(8))
def test_in_this_process(seed, tmp_path):
    check(seed, tmp_path, sequential=True)


def test_on_workers(tmp_path):
    check(3, tmp_path, workers=2)


@pytest.mark.soak
@pytest.mark.parametrize("seed", range(8, 600))
def test_many_more(seed, tmp_path):
    check(seed, tmp_path, sequential=True)
