"""Random segments, and what NumPy needs to model an expression over them."""

import itertools

import numpy as np
from arrays import fenced
from reduction_model import labels_of

import indexjit as ij

LENGTHS = [[0, 1, 2, 3], [0, 7, 8, 9, 15, 16, 17], [1, 1, 1, 31, 32, 33, 64, 65, 70]]
LONGEST = 70
TINY = [0, 0, 1, 2, 3, 5]
# Now and then a segment takes several blocks of a kernel.
SKEWED = [*TINY * 300, 17, 33, 2500]


class Ragged:
    """Segments for a few pieces of work, with elements in none of them at both ends."""

    def __init__(self, rng, lengths, lead=0, tail=0, size=12_000):
        lengths = rng.choice(lengths, int(size / np.mean(lengths)))
        self.offsets = fenced(lead + np.cumsum([0, *lengths]))
        self.count, self.total = len(lengths), int(self.offsets[-1]) + tail
        labels = labels_of(self.offsets, self.total)
        self.inside = labels >= 0
        self.numbers = labels[self.inside]
        self.positions = np.flatnonzero(self.inside) - self.offsets[self.numbers]

    def plan(self, text, **options):
        plan = ij.compile(f"s := segments(ptr, total={self.total}); {text}", **options)
        return lambda **arguments: plan(ptr=self.offsets, **arguments)

    def spread(self, values):
        """With zeros for the elements in no segment."""
        result = np.zeros((self.total, *values.shape[1:]), values.dtype)
        result[self.inside] = values
        return result


def each_ragged(rng, **options):
    for lengths, ends in itertools.product(LENGTHS, [(0, 0), (3, 21)]):
        yield Ragged(rng, lengths, *ends, **options)


def each_short(rng, size=6000):
    yield Ragged(rng, TINY, size=size)
    yield Ragged(rng, SKEWED, 3, 70, size=size)
    yield Ragged(rng, [1, 2], size=5)


def updated(plan, x, **arguments):
    copy = fenced(x)
    plan(x=copy, **arguments)
    return copy
