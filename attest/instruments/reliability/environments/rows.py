"""Drawing from a data set of fixed rows, as Inspect and verifiers have."""

import random


def drawn(size: int, count: int, seed: int) -> list[int]:
    """The places of up to `count` rows. A larger count begins with the same ones."""
    places = list(range(size))
    random.Random(seed).shuffle(places)
    return places[:count]
