"""Logistic regression on a bag of words, one Arrow batch at a time."""

import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

# A slot imports this file once, with `files` in its working folder, and then runs many tasks.
MODEL = json.loads(Path("model.json").read_text())
VOCABULARY = pa.array(list(MODEL["weights"]))
WEIGHTS = pa.array(list(MODEL["weights"].values()), pa.float64())


def score(batch):
    words = pc.split_pattern_regex(pc.utf8_lower(batch["text"]), "[^a-z]+")
    weights = WEIGHTS.take(pc.index_in(pc.list_flatten(words), VOCABULARY)).fill_null(0.0)
    rows = pc.list_parent_indices(words)
    sums = np.bincount(rows.to_numpy(), weights.to_numpy(), minlength=batch.num_rows)
    positive = 1 / (1 + np.exp(-(sums + MODEL["bias"])))
    yield batch.append_column("positive", pa.array(positive))
