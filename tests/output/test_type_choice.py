"""A column's type and values do not depend on which of them meet in a block or a part."""

import random

import pyarrow as pa
import pytest

from mapreduce.arrow.known_types import KnownTypes
from mapreduce.arrow.to_python import to_python
from mapreduce.errors import JobError
from mapreduce.formats.write.schema import conform, infer, unify
from mapreduce.protocol.known_columns import columns_of
from tests.tasks.arrow_tables import random_array, random_type, similar_type


def outcome(blocks, known):
    """Each block is given its own type first, as a part is."""
    try:
        batches = [infer({"c": values}, len(values), known) for values in blocks]
        schema = unify(batch.schema for batch in batches)
        columns = [conform(batch, schema)["c"] for batch in batches]
    except JobError:
        return None
    return schema.types, [value for column in columns for value in to_python(column)]


@pytest.mark.parametrize("seed", [0, 1, 2, 38])
def test_values_that_fit_a_known_type_beside_others_that_may_not(seed):
    chance = random.Random(seed)
    refused = 0
    for _ in range(100):
        kind = random_type(chance)
        known = KnownTypes(columns_of(pa.schema({"c": kind}), 0, yielded=False))
        values = to_python(random_array(chance, kind, 3))
        values += to_python(random_array(chance, similar_type(chance, kind), 2))
        chance.shuffle(values)
        together = outcome([values], known)
        assert outcome([[value] for value in values], known) == together, values
        assert outcome([values[:2], values[2:]], known) == together, values
        refused += together is None
    assert refused < 50


def test_a_batch_of_the_known_type_does_not_widen_the_pairs_beside_it():
    batch = pa.record_batch({"c": pa.array([0.1], pa.float32())})
    known = KnownTypes(columns_of(batch.schema, 0, yielded=False))
    schemas = [batch.schema, infer({"c": [0.5]}, 1, known).schema]
    assert unify(schemas).types == unify(schemas[::-1]).types == [pa.float32()]
