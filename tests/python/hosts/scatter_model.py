"""What indexjit.torch.scatter must give, as loops over Python numbers; and random calls of it."""

import itertools
import math
import random
from dataclasses import dataclass

import torch


def points(shape):
    return itertools.product(*map(range, shape))


def moved(point, dim, to):
    return (*point[:dim], to, *point[dim + 1 :])


def entry(nested, point):
    for each in point:
        nested = nested[each]
    return nested


def tensor_of(shape, function, dtype):
    return torch.tensor([function(point) for point in points(shape)], dtype=dtype).view(shape)


def clamped(point, shape):
    """The place in a tensor of `shape` that broadcasting reads for `point`."""
    return [min(at, extent - 1) for at, extent in zip(point, shape, strict=False)]


@dataclass
class Call:
    """`group_of` gives the group of the element of `src` at a point, or None."""

    src: torch.Tensor
    index: torch.Tensor  # Or the offsets.
    dim: int
    size: int
    group_of: object

    @property
    def totals_shape(self):
        return moved(tuple(self.src.shape), self.dim, self.size)

    def members(self):
        """For each total, its elements as pairs of a position along `dim` and a value."""
        found, values = {point: [] for point in points(self.totals_shape)}, self.src.tolist()
        for point in points(self.src.shape):
            if (group := self.group_of(point)) is not None:
                found[moved(point, self.dim, group)].append((point[self.dim], entry(values, point)))
        return found

    def totals(self, rule, out=None, dtype=None):
        """`rule` takes a total's values, and its old value in `out` or None."""
        members, old = self.members(), None if out is None else out.tolist()

        def total(point):
            return rule([v for _, v in members[point]], None if old is None else entry(old, point))

        return tensor_of(self.totals_shape, total, dtype or self.src.dtype)

    def extremes(self, best, out=None):
        """The values and the positions."""
        members, old = self.members(), None if out is None else out.tolist()
        sign, none = 1 if best == "max" else -1, self.src.shape[self.dim]

        def winner(point):
            at, top = none, -sign * math.inf if old is None else entry(old, point)
            for position, value in members[point]:
                if sign * value > sign * top:
                    at, top = position, value
            return (0 if at == none and old is None else top), at

        values = tensor_of(self.totals_shape, lambda point: winner(point)[0], self.src.dtype)
        return values, tensor_of(self.totals_shape, lambda point: winner(point)[1], torch.int64)

    def elements(self, rule):
        """`rule` takes an element, and the values of its group."""
        members, values = self.members(), self.src.tolist()

        def element(point):
            own = members[moved(point, self.dim, self.group_of(point))]
            return rule(entry(values, point), [v for _, v in own])

        return tensor_of(self.src.shape, element, self.src.dtype)

    def gathered(self, totals, out=None):
        values, old = totals.tolist(), None if out is None else out.tolist()

        def element(point):
            if (group := self.group_of(point)) is not None:
                return entry(values, moved(point, self.dim, group))
            return 0 if old is None else entry(old, point)

        return tensor_of(self.src.shape, element, totals.dtype)


def total(values, old):
    return sum(values) + (old or 0)


def product(values, old):
    return math.prod(values) * (1 if old is None else old)


def mean(rounding):
    def rule(values, old):
        return rounding(total(values, old) / max(len(values), 1))

    return rule


def small_numbers(rng, shape, dtype):
    """Few distinct values, so that ties are common and sums are exact. Often not contiguous."""
    low = 0 if dtype == torch.uint8 else -2
    tensor = tensor_of(shape, lambda _: rng.randint(low, 2), dtype)
    return tensor.transpose(0, -1).contiguous().transpose(0, -1) if rng.random() < 0.4 else tensor


def _random_shape(rng):
    extents = [1, 2, 2, 3, 3, 5] + [0] * (rng.random() < 0.3)
    shape = tuple(rng.choice(extents) for _ in range(rng.randint(1, 4)))
    return shape, rng.randrange(len(shape))


def labelled(seed, dtype=torch.float64, coo=False):
    """With `coo`, the index is sorted, and its last dimension is `dim`."""
    rng = random.Random(seed)
    shape, dim = _random_shape(rng)
    size, rank = rng.randint(1, 4), dim + 1 if coo else rng.randint(1, len(shape))
    full = (shape[dim],) if rank == 1 else shape[:rank]
    own = [1 if rng.random() < 0.3 and not (coo and d == dim) else n for d, n in enumerate(full)]
    index = tensor_of(own, lambda _: rng.randrange(size), rng.choice([torch.int64, torch.int32]))
    index = index.sort().values if coo else index
    labels = index.tolist()

    def group_of(point):
        return entry(labels, clamped(point[dim:] if rank == 1 else point, own))

    given = index.expand(full) if rng.random() < 0.5 else index
    return Call(small_numbers(rng, shape, dtype), given, dim, size, group_of)


def segmented(seed, dtype=torch.float64):
    """The offsets need not start at 0, or reach the end."""
    rng = random.Random(seed)
    shape, dim = _random_shape(rng)
    size, rows = rng.randint(0, 4), [1 if rng.random() < 0.4 else n for n in shape[:dim]]
    indptr = tensor_of((*rows, size + 1), lambda _: rng.randint(0, shape[dim]), torch.int64)
    indptr = indptr.sort().values
    offsets = indptr.tolist()

    def group_of(point):
        row = entry(offsets, clamped(point, rows))
        return next((k for k in range(size) if row[k] <= point[dim] < row[k + 1]), None)

    given = indptr.expand(*shape[:dim], -1) if rng.random() < 0.5 else indptr
    return Call(small_numbers(rng, shape, dtype), given, dim, size, group_of)
