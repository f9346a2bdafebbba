"""Functions of float arrays that between them use every kind of stage, for any host."""

import numpy as np

import indexjit as ij

INDICES = {
    "i": np.int32([3, 0, 3, 1, 1, 2]),
    "p": np.int32([3, -1, 3, 1, -1, 2]),
    "ptr": np.int32([1, 3, 3, 6]),
    "m": np.array([True, True, False, True, True, True]),
}
SHAPES = {"x": (4, 3), "y": (4, 3), "v": (6, 3), "w": (6,), "s": ()}

TEXTS = [
    "x[i]",
    "x[p, ::-1].T * w + s",
    "exp(x[i]) * log(v) / sqrt(y[p]) + where(m[:, None], v * v, s)",
    "x[i] += w[:, None] * y[p]",
    "x[i] = v * v",
    "x[p] max= v",
    "x[i] *= v",
    "t := x[i]; x[i] -= v * t; y[p] += t; t * s",
    "mean(x[i] * w[:, None], by=groups(p, 5), empty=0), argmax(w)",
    "g := groups(p, 4); var(v, by=g, empty=0), max(x[i], by=g.prepare(), empty=0)",
    "g := segments(ptr, total=6); a := softmax(sum(y[g] * x[i], axis=-1), by=g)\n"
    "sum(a[:, None] * v, by=g)",
    "logsumexp(v, axis=0, where=m[:, None]) * sum(x), y[argmin(y, axis=0)]",
]


def floats(name, seed=0, batch=()):
    """Without ties, and away from zero."""
    return np.random.default_rng([seed, ord(name)]).uniform(1, 2, (*batch, *SHAPES[name]))


def other_indices(name, count):
    """A batch of them, with different values."""
    if name == "ptr":
        return np.stack([np.maximum(INDICES[name] - at, 0) for at in range(count)])
    return np.stack([np.roll(INDICES[name], at) for at in range(count)])


class Case:
    """A plan that writes to copies. `convert` makes the host's array of a NumPy array."""

    def __init__(self, text, convert):
        self.plan = ij.compile(text, padding=-1, copy=True)
        self.names = [name for name in self.plan.parameters if name in SHAPES]
        self.convert = convert

    def inputs(self, seed=0):
        return tuple(self.convert(floats(name, seed)) for name in self.names)

    def arguments(self):
        values = {name: floats(name) for name in self.names} | INDICES
        return [self.convert(values[name]) for name in self.plan.parameters]

    def batch_of(self, name, count=3):
        own = floats(name, 1, (count,)) if name in SHAPES else other_indices(name, count)
        return self.convert(own)

    def results(self, *arguments):
        results = self.plan(*arguments)
        return results if isinstance(results, tuple) else (results,)

    def __call__(self, *inputs):
        """The results that are floats."""
        given = dict(zip(self.names, inputs, strict=True))
        arguments = [
            given[name] if name in given else self.convert(INDICES[name])
            for name in self.plan.parameters
        ]
        return tuple(each for each in self.results(*arguments) if "float" in str(each.dtype))
