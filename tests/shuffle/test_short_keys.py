"""The compiled buffer has a way of its own for short ASCII keys and small ints."""

from tests.shuffle.engine import reference, shuffled


def test_keys_and_ints_on_both_sides_of_each_limit(kernel):
    texts = ["k" * size for size in range(35)]
    keys = texts + [
        text[:at] + odd + text[at + 1 :]
        for text in texts[:19]
        for at in range(len(text))
        for odd in "\0\1\2\x7fé"
    ]
    numbers = [
        sign * (2**bits + step) for bits in (0, 7, 30, 63) for step in (-1, 0) for sign in (1, -1)
    ]
    pairs = [(key, number) for number in numbers for key in keys]

    assert shuffled(pairs) == reference([pairs])
