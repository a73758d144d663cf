"""A seeded corpus with planted copies, and how well an output has removed them."""

import json
import math
import random
import string
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.duplicates.settings import FILES, NGRAM, THRESHOLD
from benchmarks.outputs import WrongOutputError

_VOCABULARY = 50_000


@dataclass(frozen=True)
class Document:
    cluster: int
    """A right output has one document of each."""
    original: int
    similarity: float = 1


def plan(size: int, copies_of_one: int = 0) -> list[Document]:
    """A fifth of the originals have one to three copies, and a tenth have a distant relative."""
    chance, documents = random.Random(0), []
    while len(documents) < size:
        original, kind = len(documents), chance.random()
        documents.append(Document(original, original))
        if kind < 0.2:
            for _ in range(chance.randint(1, 3)):
                documents.append(Document(original, original, chance.uniform(THRESHOLD, 1)))
        elif kind < 0.3:
            documents.append(Document(original + 1, original, chance.uniform(0.3, 0.7)))
    documents = documents[:size] + [Document(size, size, 0.95)] * copies_of_one
    chance.shuffle(documents)
    return documents


def _word_numbers(document: Document, chance: random.Random) -> np.ndarray:
    generator = np.random.default_rng(document.original)
    # As in a language, a word's frequency falls with its rank.
    numbers = (_VOCABULARY ** generator.random(generator.integers(200, 400))).astype(int)
    # Changed words are far enough apart for each to change NGRAM n-grams of its own.
    ngrams, similarity = len(numbers) - NGRAM + 1, document.similarity
    changes = ngrams * (1 - similarity) / (1 + similarity) / NGRAM
    count = math.floor(changes) if similarity >= THRESHOLD else math.ceil(changes)
    for at in chance.sample(range(NGRAM - 1, ngrams, NGRAM), count):
        numbers[at] = (numbers[at] + chance.randrange(1, _VOCABULARY)) % _VOCABULARY
    return numbers


def write(documents: list[Document], folder: Path) -> None:
    """Does nothing if the folder is there."""
    if folder.exists():
        return
    chance, unfinished = random.Random(1), folder.with_suffix(".unfinished")
    lengths = (chance.randint(3, 8) for _ in range(_VOCABULARY))
    words = np.array(["".join(chance.choices(string.ascii_lowercase, k=n)) for n in lengths], "O")
    unfinished.mkdir(parents=True, exist_ok=True)
    for part in range(FILES):
        with open(unfinished / f"{part}.jsonl", "w") as file:
            for number in range(part, len(documents), FILES):
                text = " ".join(words[_word_numbers(documents[number], chance)].tolist())
                print(json.dumps({"id": str(number), "text": text}), file=file)
    unfinished.rename(folder)


def score(documents: list[Document], output: Path) -> tuple[float, float]:
    """Recall and precision. Removing any but the last document of a cluster is right."""
    ids = []
    for part in output.glob("*.jsonl"):
        with part.open() as lines:
            ids += [int(json.loads(line)["id"]) for line in lines]
    if not ids or len(ids) != len(set(ids)):
        raise WrongOutputError("the output is empty, or has a document twice")
    sizes = Counter(each.cluster for each in documents)
    kept = Counter(documents[number].cluster for number in ids)
    right = sum(size - max(1, kept[cluster]) for cluster, size in sizes.items())
    return right / (len(documents) - len(sizes)), right / max(1, len(documents) - len(ids))
